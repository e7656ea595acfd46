//! Reads `Edge-Session-Update` into steps. An update with any fault is refused whole.

use std::collections::BTreeSet;

use serde_json::{Map, Value};

use super::attribute::{is_reserved, quoted_start as quote};
use super::edit::Edit;
use super::grant::Grant;
use super::vault::CookieChange;
use crate::config::Member;
use crate::time::{Millis, SECOND, TEN_YEARS};

/// The most that all the lines of one update may weigh.
pub const MAX_BYTES: usize = 64 * 1024;
const MAX_DEPTH: usize = 32;
const MAX_NAME_BYTES: usize = 256;
const MAX_ROLES_BYTES: usize = 4096;
/// Enough for 400 groups that go by a UUID.
const MAX_PROVIDERS_ROLES_BYTES: usize = 16 * 1024;

/// Who an origin or a provider has logged in.
pub struct Login {
    pub user: String,
    pub roles: Vec<String>,
    /// For a login at a provider.
    pub grant: Option<Box<Grant>>,
}

/// Which of the user's other sessions end.
#[derive(Clone)]
pub enum Revoke {
    Others,
    Handles(Vec<String>),
}

/// One thing that an update does.
pub enum Step {
    Logout,
    Login(Login),
    Rotate,
    Remove(String),
    /// An attribute's name and its value, which is not null.
    Set(String, Value),
    /// A change to whatever the attribute of this name holds when the update is stored.
    Edit(String, Edit),
    Remember,
    Timeout(Millis),
    Revoke(Revoke),
}

/// All that one response, or one call of an operator, changes in a session.
#[derive(Default)]
pub struct Update {
    pub steps: Vec<Step>,
    /// What the origin's `Set-Cookie` lines change in the vault.
    pub cookies: Vec<CookieChange>,
    /// Late changes that an earlier answer handed back, and that this request has shown.
    pub redeemed: Vec<CookieChange>,
}

/// What the sender of an update may do.
pub struct Rules<'a> {
    pub members: &'a [Member],
    /// Ends the refusal of any other member.
    pub how_to_allow: &'static str,
    pub attributes: Option<&'a [String]>,
    /// Attributes that it could not see, and so must not overwrite blindly.
    pub omitted: Vec<String>,
}

impl Update {
    /// Each line is one object, or several joined by commas. A member that is null counts as absent.
    pub fn parse(lines: &[Vec<u8>], mut rules: Rules) -> Result<Self, String> {
        let list = [b"[", lines.join(&b',').as_slice(), b"]"].concat();
        let objects: Value =
            serde_json::from_slice(&list).map_err(|error| format!("the update is not JSON in UTF-8: {error}"))?;
        if depth(&objects) > MAX_DEPTH + 3 {
            return Err(format!("a value is nested more than {MAX_DEPTH} deep"));
        }
        let mut update = Self::default();
        let objects = objects.as_array().filter(|objects| !objects.is_empty());
        for object in objects.ok_or("the update is empty")? {
            let object = object.as_object().ok_or("an update must be a JSON object")?;
            let is_among = |members: &[Member], name: &str| members.iter().any(|member| member.name() == name);
            let is_refused = |(name, value): &(&String, &Value)| {
                !is_among(if value.is_null() { &Member::ALL } else { rules.members }, name)
            };
            if let Some((name, _)) = object.iter().find(is_refused) {
                let allowed: Vec<_> = rules.members.iter().map(|member| member.name()).collect();
                let is_known = is_among(&Member::ALL, name);
                let hint = if is_known { rules.how_to_allow } else { "" };
                return Err(format!(
                    "the member {} is not allowed here: use {}{hint}",
                    quote(name),
                    allowed.join(", ")
                ));
            }
            for member in Member::ALL {
                if let Some(value) = object.get(member.name()).filter(|value| !value.is_null()) {
                    update.read_member(member, value, &mut rules)?;
                }
            }
        }
        Ok(update)
    }

    fn read_member(&mut self, member: Member, value: &Value, rules: &mut Rules) -> Result<(), String> {
        let expected = |form: &str| format!("\"{}\" must be {form}", member.name());
        let object = || value.as_object().ok_or_else(|| expected("an object"));
        let is_on = || value.as_bool().ok_or_else(|| expected("true or false"));
        let step = match member {
            Member::Logout | Member::Rotate | Member::Remember if !is_on()? => return Ok(()),
            Member::Logout => {
                rules.omitted.clear();
                Step::Logout
            }
            Member::Rotate => Step::Rotate,
            Member::Remember => Step::Remember,
            Member::Login => Step::Login(Login::read(object()?)?),
            Member::Set => return object()?.iter().try_for_each(|(name, value)| self.put(name, value, rules)),
            Member::Increment | Member::Append | Member::Merge => {
                return object()?.iter().try_for_each(|(name, value)| self.edit(member, name, value, rules));
            }
            Member::Remove => {
                let names = strings(value).ok_or_else(|| expected("a list of names"))?;
                return names.iter().try_for_each(|name| self.put(name, &Value::Null, rules));
            }
            Member::Timeout => {
                let limit = value.as_f64().filter(|seconds| seconds.fract() == 0.0);
                let limit = limit.map(|seconds| (seconds as Millis).saturating_mul(SECOND));
                let limit = limit.filter(|limit| (SECOND..=TEN_YEARS).contains(limit));
                Step::Timeout(limit.ok_or_else(|| expected("whole seconds, from 1 to 10 years"))?)
            }
            Member::Revoke if value == "others" => Step::Revoke(Revoke::Others),
            Member::Revoke => {
                Step::Revoke(Revoke::Handles(strings(value).ok_or_else(|| expected("\"others\" or handles"))?))
            }
        };
        self.steps.push(step);
        Ok(())
    }

    /// An edit needs no sight of the value, so it may be of an omitted attribute.
    fn edit(&mut self, member: Member, name: &str, value: &Value, rules: &mut Rules) -> Result<(), String> {
        rules.permit(name)?;
        let edit = match (member, value) {
            (Member::Increment, Value::Number(amount)) => Edit::Increment(amount.clone()),
            (Member::Append, Value::Array(items)) => Edit::Append(items.clone()),
            (Member::Merge, Value::Object(patch)) => Edit::Merge(patch.clone()),
            (Member::Merge, Value::Null) => return self.put(name, value, rules),
            _ => return Err(refusal(name, "increment takes a number, append a list and merge an object")),
        };
        self.steps.push(Step::Edit(name.to_owned(), edit));
        Ok(())
    }

    fn put(&mut self, name: &str, value: &Value, rules: &mut Rules) -> Result<(), String> {
        rules.permit(name)?;
        if value.is_null() {
            rules.omitted.retain(|omitted| omitted != name);
            self.steps.push(Step::Remove(name.to_owned()));
        } else if rules.omitted.iter().any(|omitted| omitted == name) {
            return Err(refusal(name, "this request saw it as omitted; to replace it, also remove it"));
        } else {
            self.steps.push(Step::Set(name.to_owned(), value.clone()));
        }
        Ok(())
    }

    /// Whether there is nothing to store.
    pub fn is_empty(&self) -> bool {
        self.steps.is_empty() && self.cookies.is_empty() && self.redeemed.is_empty()
    }

    /// Whether the user must be told if it can't be stored. A mere renewal of a cookie may be dropped.
    pub fn must_be_kept(&self) -> bool {
        !self.steps.is_empty() || self.cookies.iter().any(|change| change.is_deliberate && change.cookie.is_some())
    }

    /// The attributes whose new values depend on the stored ones.
    pub fn edited(&self) -> BTreeSet<&str> {
        self.steps
            .iter()
            .filter_map(|step| if let Step::Edit(name, _) = step { Some(name.as_str()) } else { None })
            .collect()
    }

    /// Its first `login` or `logout`.
    pub fn login_or_logout(&self) -> Option<&Step> {
        self.steps.iter().find(|step| matches!(step, Step::Login(_) | Step::Logout))
    }

    /// Whether it has a `logout` with no `login` after it. Some frameworks begin each login with a logout.
    pub fn ends_logged_out(&self) -> bool {
        matches!(self.steps.iter().rfind(|step| matches!(step, Step::Login(_) | Step::Logout)), Some(Step::Logout))
    }

    /// Whether it has a step that `wanted` picks.
    pub fn has(&self, wanted: impl Fn(&Step) -> bool) -> bool {
        self.steps.iter().any(wanted)
    }
}

impl Rules<'_> {
    fn permit(&self, name: &str) -> Result<(), String> {
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err(refusal(name, &format!("a name has 1 to {MAX_NAME_BYTES} bytes")));
        }
        if is_reserved(name) {
            return Err(refusal(name, "the name is reserved"));
        }
        match self.attributes.is_none_or(|allowed| allowed.iter().any(|other| other == name)) {
            true => Ok(()),
            false => Err(refusal(name, "it is not in this route's attributes")),
        }
    }
}

fn refusal(attribute: &str, why: &str) -> String {
    format!("the attribute {}: {why}", quote(attribute))
}

impl Login {
    fn read(login: &Map<String, Value>) -> Result<Self, String> {
        if let Some(name) = login.keys().find(|key| *key != "user" && *key != "roles") {
            return Err(format!("\"login\" takes user and roles, not {}", quote(name)));
        }
        let roles = login.get("roles").filter(|roles| !roles.is_null()).map_or(Some(Vec::new()), strings);
        Self::new(login.get("user").and_then(Value::as_str), roles, MAX_ROLES_BYTES)
    }

    /// Checks the limits of a login that a provider vouches for.
    pub fn from_provider(user: &str, roles: Vec<String>) -> Result<Self, String> {
        Self::new(Some(user), Some(roles), MAX_PROVIDERS_ROLES_BYTES)
    }

    /// Checks the limits. None is a value of the wrong kind.
    fn new(user: Option<&str>, roles: Option<Vec<String>>, max_roles_bytes: usize) -> Result<Self, String> {
        let user = user.filter(|user| !user.trim().is_empty() && user.len() <= MAX_NAME_BYTES);
        // Spring refuses to read a blank authority.
        let roles = roles.filter(|roles| roles.iter().all(|role| !role.trim().is_empty()));
        let size = |roles: &Vec<String>| roles.iter().map(|role| role.len() + 3).sum::<usize>();
        match (user, roles.filter(|roles| size(roles) <= max_roles_bytes)) {
            (Some(user), Some(roles)) => Ok(Self { user: user.to_owned(), roles, grant: None }),
            (None, _) => Err(format!("login.user must be a string of 1 to {MAX_NAME_BYTES} bytes")),
            (_, None) => Err(format!("login.roles must be a list of names, {max_roles_bytes} bytes in all")),
        }
    }
}

fn strings(value: &Value) -> Option<Vec<String>> {
    let items = value.as_array()?.iter();
    items.map(|item| item.as_str().map(str::to_owned)).collect()
}

/// The parser has already bounded the recursion.
fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}
