//! Redis's protocol, RESP2. A reply is read straight into the flat list that the core takes, each item once.

use bytes::{Buf, BytesMut};
use edge_session::redis::{Answer, Error, Value};

/// No status or error of Redis's comes near this.
const MAX_LINE_BYTES: usize = 64 * 1024;
/// Redis's own limit for a string.
const MAX_STRING_BYTES: i64 = 512 * 1024 * 1024;

/// A command as Redis takes it.
pub fn encode(command: &str, arguments: &[Vec<u8>]) -> Vec<u8> {
    let words = || [command.as_bytes()].into_iter().chain(arguments.iter().map(Vec::as_slice));
    let mut bytes = Vec::with_capacity(words().map(|word| word.len() + 16).sum());
    let mut line = |kind: &[u8], text: &[u8]| [kind, text, b"\r\n"].iter().for_each(|part| bytes.extend(*part));
    line(b"*", (1 + arguments.len()).to_string().as_bytes());
    for word in words() {
        line(b"$", word.len().to_string().as_bytes());
        line(b"", word);
    }
    bytes
}

/// The part of a reply that has come so far.
#[derive(Default)]
pub struct Decoder {
    values: Vec<Value>,
    /// The first error among its items.
    refusal: Option<Error>,
    /// The items that its lists have announced, and that are yet to come.
    missing: usize,
}

enum Item {
    Value(Value),
    List(usize),
    Refusal(Error),
}

impl Decoder {
    /// Takes all that it can of one reply from `input`. None if it needs more. After an error the connection is lost.
    pub fn decode(&mut self, input: &mut BytesMut) -> Result<Option<Answer>, Error> {
        while let Some((item, length)) = first_item(input)? {
            input.advance(length);
            self.missing = self.missing.saturating_sub(1);
            match item {
                Item::Value(value) => self.values.push(value),
                Item::Refusal(error) => _ = self.refusal.get_or_insert(error),
                Item::List(count) => {
                    self.missing = self.missing.saturating_add(count);
                    self.values.reserve(count.min(input.len()));
                }
            }
            if self.missing == 0 {
                let Self { values, refusal, .. } = std::mem::take(self);
                return Ok(Some(refusal.map_or(Ok(values), Err)));
            }
        }
        Ok(None)
    }
}

/// The item and its length in bytes, if all of it is there.
fn first_item(input: &[u8]) -> Result<Option<(Item, usize)>, Error> {
    let malformed = || Error::broken("the reply is not in the protocol of Redis");
    let Some(end) = input.iter().take(MAX_LINE_BYTES).position(|byte| *byte == b'\n') else {
        return if input.len() < MAX_LINE_BYTES { Ok(None) } else { Err(malformed()) };
    };
    let ([kind, text @ .., b'\r', b'\n'], rest) = input.split_at(end + 1) else {
        return Err(malformed());
    };
    let number = || str::from_utf8(text).ok()?.parse::<i64>().ok();
    let (item, more) = match (kind, number()) {
        (b'$' | b'*', Some(-1)) => (Item::Value(Value::Nil), 0),
        (b'$', Some(length @ 0..=MAX_STRING_BYTES)) => match rest.get(..length as usize + 2) {
            Some([bytes @ .., b'\r', b'\n']) => (Item::Value(Value::Bytes(bytes.to_vec())), bytes.len() + 2),
            Some(_) => return Err(malformed()),
            None => return Ok(None),
        },
        (b'*', Some(count @ 0..)) => (Item::List(count as usize), 0),
        (b':', Some(number)) => (Item::Value(Value::Int(number)), 0),
        (b'+', _) => (Item::Value(Value::Bytes(text.to_vec())), 0),
        (b'-', _) => {
            let text = String::from_utf8_lossy(text);
            let (code, detail) = text.split_once(' ').unwrap_or((&text, ""));
            (Item::Refusal(Error::from_reply(code, detail)), 0)
        }
        _ => return Err(malformed()),
    };
    Ok(Some((item, end + 1 + more)))
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    /// Appends a reply to `bytes`, and its items to `flat`.
    fn write_reply(random: &mut Rng, depth: u8, bytes: &mut Vec<u8>, flat: &mut Answer) {
        let value = match random.u8(..if depth < 3 { 40 } else { 30 }) {
            0 => {
                bytes.extend(b"-OOM command not allowed\r\n");
                *flat = Err(Error::Full);
                return;
            }
            1..4 => {
                bytes.extend(random.choice([b"$-1\r\n", b"*-1\r\n"]).unwrap());
                Value::Nil
            }
            4..7 => {
                bytes.extend(b"+OK\r\n");
                Value::Bytes(b"OK".into())
            }
            7..12 => {
                let number = random.i64(..);
                bytes.extend(format!(":{number}\r\n").bytes());
                Value::Int(number)
            }
            12..30 => {
                let text: Vec<_> = (0..random.usize(..30)).map(|_| *random.choice(b"a$*-1\r\n\xff").unwrap()).collect();
                bytes.extend([format!("${}\r\n", text.len()).as_bytes(), &text, b"\r\n"].concat());
                Value::Bytes(text)
            }
            _ => {
                let count = random.usize(..5);
                bytes.extend(format!("*{count}\r\n").bytes());
                return (0..count).for_each(|_| write_reply(random, depth + 1, bytes, flat));
            }
        };
        if let Ok(values) = flat {
            values.push(value);
        }
    }

    fn replies(random: &mut Rng) -> (Vec<u8>, Vec<Answer>) {
        let mut bytes = Vec::new();
        let mut answers = [(); 4].map(|()| Ok(Vec::new()));
        answers.iter_mut().for_each(|flat| write_reply(random, 0, &mut bytes, flat));
        (bytes, answers.into())
    }

    fn decode_in_pieces(bytes: &[u8], piece: usize) -> Result<Vec<Answer>, Error> {
        let (mut decoder, mut input, mut answers) = (Decoder::default(), BytesMut::new(), Vec::new());
        for piece in bytes.chunks(piece) {
            input.extend_from_slice(piece);
            while let Some(answer) = decoder.decode(&mut input)? {
                answers.push(answer);
            }
        }
        Ok(answers)
    }

    #[test]
    fn replies_read_the_same_however_they_are_cut_and_damaged_ones_never_panic() {
        let mut random = Rng::with_seed(1);
        for _ in 0..20_000 {
            let (mut bytes, expected) = replies(&mut random);
            assert_eq!(decode_in_pieces(&bytes, random.usize(1..40)), Ok(expected));
            let place = random.usize(..bytes.len());
            let damage: &[u8] =
                random.choice([b"" as &[u8], b"\n", b"-", b"*9223372036854775807\r\n", b"99999999999"]).unwrap();
            bytes.splice(place..=place, damage.iter().copied());
            assert_eq!(decode_in_pieces(&bytes, 1), decode_in_pieces(&bytes, 1000));
        }
    }

    #[test]
    fn another_protocol_is_refused() {
        for bytes in [b"HTTP/1.1 400 Bad Request\r\n".to_vec(), vec![b'+'; MAX_LINE_BYTES], b"$1\r\nab\r\n".to_vec()] {
            assert!(matches!(decode_in_pieces(&bytes, 1000), Err(Error::Broken(_))));
        }
    }
}
