//! Calls the two Lua scripts. Their input is one MessagePack value, which Redis unpacks in C.

use std::collections::HashSet;

use rmp::encode::{self, ByteBuf};

use crate::layout::plan::{Command, Condition, Expected, Test};
use crate::redis::{Answer, Driver, Error, Redis};

/// A Lua script, called by its digest and sent only if Redis lacks it.
pub struct Script {
    source: &'static str,
    sha1: [u8; 20],
}

pub static READ: Script = Script::new(include_str!("read.lua"));
pub static WRITE: Script = Script::new(include_str!("write.lua"));

impl Script {
    const fn new(source: &'static str) -> Self {
        Self { source, sha1: const_sha1::sha1(source.as_bytes()).as_bytes() }
    }

    pub async fn call<H: Driver>(&self, redis: &Redis<H>, input: &Input<'_>) -> Answer {
        let mut arguments = vec![hex::encode(self.sha1).into_bytes(), input.keys.len().to_string().into()];
        arguments.extend(input.keys.iter().map(|key| key.as_bytes().to_vec()));
        arguments.push(input.packed.as_slice().to_vec());
        let key = input.keys.iter().next().copied().unwrap_or_default();
        match redis.call(key, "EVALSHA", &arguments).await {
            Err(Error::NoScript) => {
                arguments[0] = self.source.into();
                redis.call(key, "EVAL", &arguments).await
            }
            answer => answer,
        }
    }
}

/// The part of a plan that Redis runs as one atomic step: all of it, except on a cluster.
#[derive(Default)]
pub struct Transaction<'a> {
    pub guard: Vec<&'a Test>,
    pub blocks: Vec<Excerpt<'a>>,
}

/// A block, or those of its commands that share a slot.
pub struct Excerpt<'a> {
    pub latest_only: bool,
    pub when: Option<&'a Test>,
    pub commands: Vec<&'a Command>,
}

/// The keys and the one argument of a call.
#[derive(Default)]
pub struct Input<'a> {
    keys: HashSet<&'a str>,
    packed: ByteBuf,
}

impl<'a> Input<'a> {
    pub fn reads(commands: &[&'a Command]) -> Self {
        let mut input = Self::default();
        input.commands(commands);
        input
    }

    pub fn writes(transactions: &[Transaction<'a>]) -> Self {
        let mut input = Self::default();
        input.list(transactions.len());
        for transaction in transactions {
            input.list(2);
            input.list(transaction.guard.len());
            transaction.guard.iter().for_each(|test| input.test(test));
            input.list(transaction.blocks.len());
            for block in &transaction.blocks {
                input.list(3);
                input.flag(block.latest_only);
                match block.when {
                    Some(test) => input.test(test),
                    None => input.flag(false),
                }
                input.commands(&block.commands);
            }
        }
        input
    }

    fn commands(&mut self, commands: &[&'a Command]) {
        self.list(commands.len());
        for command in commands {
            self.list(2 + command.other_keys.len() + command.arguments.len());
            self.bytes(command.name.as_bytes());
            self.key(&command.key);
            command.other_keys.iter().for_each(|key| self.key(key));
            command.arguments.iter().for_each(|argument| self.bytes(argument));
        }
    }

    fn test(&mut self, test: &'a Test) {
        let (name, fields, texts): (_, Option<&Expected>, _) = match &test.condition {
            Condition::Exists => ("exists", None, vec![]),
            Condition::Missing => ("missing", None, vec![]),
            Condition::Fields(expected) => ("fields", Some(expected), vec![]),
            Condition::Session(expected, planned) => {
                let planned = planned.map(|time| time.to_string());
                ("session", Some(expected), vec![planned.unwrap_or_default()])
            }
            Condition::FieldCount(count, but) => ("count", None, vec![count.to_string(), (*but).to_owned()]),
            Condition::Score(member, score) => ("score", None, vec![member.clone(), score.clone()]),
            Condition::Receipt(receipt, kept) => ("receipt", None, vec![receipt.clone(), kept.to_string()]),
        };
        self.list(2 + fields.map_or(0, |_| 2) + texts.len());
        self.bytes(name.as_bytes());
        self.key(&test.key);
        if let Some(fields) = fields {
            self.list(fields.len());
            fields.iter().for_each(|(name, _)| self.bytes(name.as_bytes()));
            self.list(fields.len());
            fields.iter().for_each(|(_, value)| self.bytes(value));
        }
        texts.iter().for_each(|text| self.bytes(text.as_bytes()));
    }

    fn key(&mut self, key: &'a str) {
        self.keys.insert(key);
        self.bytes(key.as_bytes());
    }

    // Writes to a `ByteBuf` can't fail.

    fn list(&mut self, length: usize) {
        let _ = encode::write_array_len(&mut self.packed, length as u32);
    }

    fn flag(&mut self, flag: bool) {
        let _ = encode::write_bool(&mut self.packed, flag);
    }

    /// As a string: Redis's decoder has no binary type, and its strings hold any bytes.
    fn bytes(&mut self, bytes: &[u8]) {
        let _ = encode::write_str_len(&mut self.packed, bytes.len() as u32);
        self.packed.as_mut_vec().extend_from_slice(bytes);
    }
}
