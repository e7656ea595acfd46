//! Calls the two Lua scripts. Their input is one MessagePack value, which Redis unpacks in C.

use std::collections::HashSet;

use rmp::encode::{self, ByteBuf};

use crate::layout::arguments::{Argument, Call};
use crate::layout::operation::{Operation, Read, Receipt, Test};
use crate::redis::{Answer, Driver, Effect, Error, Redis};

/// A Lua script, called by its digest and sent only if Redis lacks it.
pub struct Script {
    source: &'static str,
    sha1: [u8; 20],
    effect: Effect,
}

pub static READ: Script = Script::new(include_str!("read.lua"), Effect::Read);
pub static WRITE: Script = Script::new(include_str!("write.lua"), Effect::Write);

impl Script {
    const fn new(source: &'static str, effect: Effect) -> Self {
        Self { source, sha1: const_sha1::sha1(source.as_bytes()).as_bytes(), effect }
    }

    /// `option` is the script's second argument.
    pub async fn call<H: Driver>(&self, redis: &Redis<H>, input: &Input<'_>, option: Option<&str>) -> Answer {
        let mut arguments = vec![hex::encode(self.sha1).into_bytes(), input.keys.len().to_string().into()];
        arguments.extend(input.keys.iter().map(|key| key.as_bytes().to_vec()));
        arguments.push(input.packed.as_slice().to_vec());
        arguments.extend(option.map(Vec::from));
        let key = input.keys.iter().next().copied().unwrap_or_default();
        match redis.call(self.effect, key, "EVALSHA", &arguments).await {
            Err(Error::NoScript) => {
                arguments[0] = self.source.into();
                redis.call(self.effect, key, "EVAL", &arguments).await
            }
            answer => answer,
        }
    }
}

/// The part of a plan that Redis runs as one atomic step.
#[derive(Default)]
pub struct Transaction<'a> {
    pub guard: Vec<&'a Test>,
    pub blocks: Vec<BlockPart<'a>>,
    pub receipt: Option<&'a Receipt>,
}

/// A block, or those of its operations that share a slot.
pub struct BlockPart<'a> {
    pub latest_only: bool,
    pub when: Option<&'a Test>,
    pub operations: Vec<&'a Operation>,
}

/// The keys and the first argument of a call.
#[derive(Default)]
pub struct Input<'a> {
    keys: HashSet<&'a str>,
    packed: ByteBuf,
}

impl<'a> Input<'a> {
    pub fn reads(reads: &[&'a Read]) -> Self {
        let mut input = Self::default();
        input.list(reads.len());
        reads.iter().for_each(|read| input.call(read.call()));
        input
    }

    pub fn writes(transactions: &[Transaction<'a>]) -> Self {
        let mut input = Self::default();
        input.list(transactions.len());
        for transaction in transactions {
            input.list(3);
            input.list(transaction.guard.len());
            transaction.guard.iter().for_each(|test| input.call(test.call()));
            input.list(transaction.blocks.len());
            for block in &transaction.blocks {
                input.list(3);
                input.flag(block.latest_only);
                input.optional(block.when.map(Test::call));
                input.list(block.operations.len());
                block.operations.iter().for_each(|operation| input.call(operation.call()));
            }
            input.optional(transaction.receipt.map(Receipt::call));
        }
        input
    }

    fn optional(&mut self, call: Option<Call<'a>>) {
        match call {
            Some(call) => self.call(call),
            None => self.flag(false),
        }
    }

    /// A Redis command is a list of its words. A function's call is a map, with the function's name under `call`.
    fn call(&mut self, call: Call<'a>) {
        match call {
            Call::Redis(command) => {
                self.list(2 + command.other_keys.len() + command.arguments.len());
                self.bytes(command.name);
                self.key(&command.key);
                command.other_keys.iter().for_each(|key| self.key(key));
                command.arguments.iter().for_each(|argument| self.bytes(argument));
            }
            Call::Function(function, arguments) => {
                let _ = encode::write_map_len(&mut self.packed, 1 + arguments.len() as u32);
                self.bytes("call");
                self.bytes(function);
                for (name, argument) in arguments {
                    self.bytes(name);
                    self.argument(argument);
                }
            }
        }
    }

    fn argument(&mut self, argument: Argument<'a>) {
        match argument {
            Argument::Key(key) => self.key(key),
            Argument::Bytes(bytes) => self.bytes(bytes),
            Argument::Number(number) => self.bytes(number.to_string()),
            Argument::Flag(flag) => self.flag(flag),
            Argument::Fields(fields) => {
                self.list(2 * fields.len());
                for (name, value) in fields {
                    self.bytes(name);
                    self.bytes(value);
                }
            }
            Argument::Names(names) => {
                self.list(names.len());
                names.iter().for_each(|name| self.bytes(name));
            }
        }
    }

    fn key(&mut self, key: &'a str) {
        self.keys.insert(key);
        self.bytes(key);
    }

    // Writes to a `ByteBuf` can't fail.

    fn list(&mut self, length: usize) {
        let _ = encode::write_array_len(&mut self.packed, length as u32);
    }

    fn flag(&mut self, flag: bool) {
        let _ = encode::write_bool(&mut self.packed, flag);
    }

    /// As a string: Redis's decoder has no binary type, and its strings hold any bytes.
    fn bytes(&mut self, bytes: impl AsRef<[u8]>) {
        let _ = encode::write_str_len(&mut self.packed, bytes.as_ref().len() as u32);
        self.packed.as_mut_vec().extend_from_slice(bytes.as_ref());
    }
}

#[cfg(test)]
mod tests {
    use super::WRITE;
    use crate::session::attribute::{HANDLE, PREFIX, RESERVED_NAME, RESERVED_PREFIXES};

    #[test]
    fn the_script_reserves_the_same_attributes() {
        assert!(WRITE.source.contains(&format!("= '{HANDLE}', '{PREFIX}', '{RESERVED_NAME}'\n")));
        assert!(WRITE.source.contains(&format!("= {{ '{}' }}\n", RESERVED_PREFIXES.join("', '"))));
    }
}
