//! Who the operators are: the lines of `operator_tokens`, and whoever holds `admin_token`.
//!
//! A mistake is named by its line's number. Any word on that line may be a token, so none is quoted.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::config::{self, Variables};

pub const MIN_TOKEN_CHARS: usize = 16;
const MAX_NAME_CHARS: usize = 64;

/// How far a token reaches. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Reach {
    /// Counts, and no user.
    Metrics,
    /// Everything that changes nothing.
    Read,
    Admin,
}

impl Reach {
    /// As `operator_tokens` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Metrics => "metrics",
            Self::Read => "read",
            Self::Admin => "admin",
        }
    }
}

/// Whoever has shown a token.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Operator<'a> {
    pub name: &'a str,
    pub reach: Reach,
}

/// The other variables that hold tokens, by name. The log calls a token's holder by that name.
pub fn unnamed_tokens(variables: &Variables) -> [(&'static str, &str); 3] {
    [
        ("admin_token", &variables.admin_token),
        ("sweep_token", &variables.sweep_token),
        ("gateway_token", &variables.gateway_token),
    ]
}

/// Each operator, with a token. A name may have several.
pub fn all(variables: &Variables) -> Result<Vec<(Operator<'_>, &str)>, config::Error> {
    let admin = Operator { name: "admin_token", reach: Reach::Admin };
    let mut operators: Vec<_> = config::secrets(&variables.admin_token).map(|token| (admin, token)).collect();
    let mut holders = BTreeMap::new();
    for (number, line) in (1..).zip(variables.operator_tokens.lines().map(str::trim)) {
        if line.is_empty() || line.starts_with('#') {
            continue;
        }
        let mistake = |cause: &str| config::Error(format!("line {number} of the variable operator_tokens {cause}"));
        let (operator, token) = parse(line).map_err(mistake)?;
        for (variable, tokens) in unnamed_tokens(variables) {
            if operator.name == variable {
                return Err(mistake(&format!("needs another name, since the log uses this one for {variable}")));
            }
            if config::secrets(tokens).any(|other| other == token) {
                return Err(mistake(&format!("has a token that is in {variable} too: give it one of its own")));
            }
        }
        if *holders.entry(token).or_insert(operator) != operator {
            return Err(mistake("has the token of an earlier line: give it one of its own"));
        }
        operators.push((operator, token));
    }
    Ok(operators)
}

fn parse(line: &str) -> Result<(Operator<'_>, &str), &'static str> {
    let [name, reach, token] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return Err("must have three words: a name, a reach and a token");
    };
    let mut reaches = [Reach::Metrics, Reach::Read, Reach::Admin].into_iter();
    let reach = reaches.find(|known| known.name().eq_ignore_ascii_case(reach));
    let reach = reach.ok_or("must have metrics, read or admin as its second word")?;
    if name.chars().count() > MAX_NAME_CHARS || !name.chars().all(|c| c.is_alphanumeric() || "._-@+:/".contains(c)) {
        return Err("must start with a name of up to 64 letters, digits and ._-@+:/");
    }
    if token.chars().count() < MIN_TOKEN_CHARS {
        return Err("must end with a token of at least 16 characters");
    }
    Ok((Operator { name, reach }, token))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "s3cret-of-16-or-more";

    fn variables(operator_tokens: &str) -> Variables {
        let admin_token = "the-first-admin-s3cret\r\nthe-second-admin-s3cret".into();
        Variables { admin_token, operator_tokens: operator_tokens.replace("TOKEN", TOKEN), ..Variables::default() }
    }

    #[test]
    fn lines_are_read_as_people_save_them() {
        let variables = variables("# On call\r\n\r\n  Zoë@ops\tREAD   TOKEN \r\nZoë@ops admin TOKEN2");
        let found: Vec<_> = all(&variables).expect("valid").iter().map(|(who, _)| (who.name, who.reach)).collect();
        let admin = ("admin_token", Reach::Admin);
        assert_eq!(found, [admin, admin, ("Zoë@ops", Reach::Read), ("Zoë@ops", Reach::Admin)]);
    }

    #[test]
    fn a_mistake_names_its_line_and_quotes_nothing() {
        for (text, cause) in [
            ("TOKEN", "line 1 of the variable operator_tokens must have three words"),
            ("\nann read TOKEN more", "line 2"),
            ("ann TOKEN read", "second word"),
            ("TOKEN read ann", "at least 16"),
            ("a\"n read TOKEN", "name"),
            ("admin_token read TOKEN", "another name"),
            ("ann read the-second-admin-s3cret", "in admin_token too"),
            ("ann read TOKEN\nann admin TOKEN", "earlier line"),
        ] {
            let message = all(&variables(text)).expect_err(text).0;
            assert!(message.contains(cause) && !message.contains("s3cret"), "{message}");
        }
    }

    #[test]
    fn no_text_gives_a_short_token_or_a_message_with_one() {
        let words = ["ann", "read", "ADMIN", "TOKEN", "#", " ", " ", "\t", "\n", "\r\n", "é", "\u{2028}", "\0"];
        let mut random = fastrand::Rng::with_seed(1);
        for _ in 0..20_000 {
            let text: Vec<_> = (0..random.usize(..8)).map(|_| words[random.usize(..words.len())]).collect();
            match all(&variables(&text.join([" ", ""][random.usize(..2)]))) {
                Ok(operators) => assert!(operators.iter().all(|(_, token)| token.len() >= MIN_TOKEN_CHARS)),
                Err(error) => assert!(!error.0.contains("s3cret")),
            }
        }
    }
}
