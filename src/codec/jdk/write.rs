//! Writes streams as `ObjectOutputStream` does.
//!
//! Only classes that are named in this crate are ever written, so an origin can't choose what Java
//! will instantiate. Handles are counted as Java counts them, for descriptors to refer back to.

use super::class::{self, Class};
use super::{FIRST_HANDLE, MAGIC, decimal, tag};
use crate::codec::data::{Data, Java};
use crate::codec::number::{Decimal, Number};

/// Text that a stream spells out once. `[B` is both a class and a type, with a handle for each.
#[derive(Clone, Copy, PartialEq)]
enum Name {
    Class(&'static str),
    FieldType(&'static str),
}

/// One stream in the making. The caller follows each [`object`](Self::object) with its fields.
pub(in crate::codec) struct Writer {
    out: Vec<u8>,
    next_handle: u32,
    /// The class names and field types that have been written, with their handles.
    known: Vec<(Name, u32)>,
}

impl Writer {
    pub(in crate::codec) fn with_capacity(capacity: usize) -> Self {
        let mut out = Vec::with_capacity(capacity);
        out.extend(MAGIC);
        Self { out, next_handle: FIRST_HANDLE, known: Vec::new() }
    }

    pub(in crate::codec) fn finish(self) -> Vec<u8> {
        self.out
    }

    pub(in crate::codec) fn null(&mut self) {
        self.out.push(tag::NULL);
    }

    /// A `boolean` field.
    pub(in crate::codec) fn flag(&mut self, flag: bool) {
        self.out.push(flag.into());
    }

    pub(in crate::codec) fn string(&mut self, text: &str) {
        let text = simd_cesu8::mutf8::encode(text);
        if let Ok(len) = u16::try_from(text.len()) {
            self.out.push(tag::STRING);
            self.out.extend(len.to_be_bytes());
        } else {
            self.out.push(tag::LONG_STRING);
            self.out.extend((text.len() as u64).to_be_bytes());
        }
        self.out.extend_from_slice(&text);
        self.take_handle();
    }

    /// Starts an object and returns its handle.
    pub(in crate::codec) fn object(&mut self, class: &Class) -> u32 {
        self.out.push(tag::OBJECT);
        self.descriptor(class);
        self.take_handle()
    }

    pub(in crate::codec) fn reference(&mut self, handle: u32) {
        self.out.push(tag::REFERENCE);
        self.out.extend(handle.to_be_bytes());
    }

    pub(in crate::codec) fn unmodifiable_list(&mut self, len: usize, elements: impl FnOnce(&mut Self)) {
        self.object(&class::UNMODIFIABLE_LIST);
        let list = self.array_list(len, elements);
        self.reference(list);
    }

    /// A `TreeSet` behind `Collections.unmodifiableSet`. Java trusts the elements to be in order.
    pub(in crate::codec) fn unmodifiable_sorted_set(
        &mut self,
        comparator: &Class,
        len: usize,
        elements: impl FnOnce(&mut Self),
    ) {
        self.object(&class::UNMODIFIABLE_SET);
        self.object(&class::TREE_SET);
        self.object(comparator);
        self.custom_data(&[len], elements);
    }

    pub(super) fn long(&mut self, n: i64) {
        self.boxed(&class::LONG, &n.to_be_bytes());
    }

    pub(super) fn int(&mut self, n: i32) {
        self.boxed(&class::INTEGER, &n.to_be_bytes());
    }

    pub(super) fn hash_map(&mut self, len: usize, entries: impl FnOnce(&mut Self)) {
        self.object(&class::HASH_MAP);
        self.map_data(len, entries);
    }

    pub(super) fn data(&mut self, data: &Data<'_>) {
        match &data.java {
            Java::Null => self.null(),
            Java::Boolean(flag) => self.boxed(&class::BOOLEAN, &[u8::from(*flag)]),
            Java::Number(number) => self.number(number),
            Java::String(text) => self.string(text),
            Java::ArrayList(items) => {
                self.array_list(items.len(), |list| items.iter().for_each(|item| list.data(item)));
            }
            Java::Map { linked, entries } => {
                self.object(if *linked { &class::LINKED_HASH_MAP } else { &class::HASH_MAP });
                self.map_data(entries.len(), |map| {
                    for (name, member) in entries {
                        map.string(name);
                        map.data(member);
                    }
                });
                if *linked {
                    // `accessOrder`
                    self.flag(false);
                }
            }
        }
    }

    fn number(&mut self, number: &Number) {
        match number {
            Number::Byte(n) => self.boxed(&class::BYTE, &n.to_be_bytes()),
            Number::Short(n) => self.boxed(&class::SHORT, &n.to_be_bytes()),
            Number::Whole(n) => match i32::try_from(*n) {
                Ok(n) => self.int(n),
                Err(_) => self.long(*n),
            },
            Number::Long(n) => self.long(*n),
            Number::Float(n) => self.boxed(&class::FLOAT, &n.to_be_bytes()),
            Number::Double(n) => self.boxed(&class::DOUBLE, &n.to_be_bytes()),
            Number::BigInteger(n) => self.unscaled(n),
            Number::BigDecimal(n) => {
                self.object(&class::BIG_DECIMAL);
                self.size(n.fraction.len());
                self.unscaled(n);
                self.out.push(tag::END);
            }
        }
    }

    /// The number's digits, without the point, as a `BigInteger`.
    fn unscaled(&mut self, number: &Decimal) {
        let magnitude = decimal::magnitude(number.whole.bytes().chain(number.fraction.bytes()));
        let signum = if number.negative { -1 } else { i32::from(!magnitude.is_empty()) };
        self.object(&class::BIG_INTEGER);
        // Java ignores the first four fields, and always writes them so.
        self.out.extend([-1, -1, -2, -2, signum].into_iter().flat_map(i32::to_be_bytes));
        self.out.push(tag::ARRAY);
        self.descriptor(&class::BYTES);
        self.take_handle();
        self.size(magnitude.len());
        self.out.extend(magnitude);
        self.out.push(tag::END);
    }

    fn boxed(&mut self, class: &Class, value: &[u8]) {
        self.object(class);
        self.out.extend(value);
    }

    fn array_list(&mut self, len: usize, elements: impl FnOnce(&mut Self)) -> u32 {
        let handle = self.object(&class::ARRAY_LIST);
        self.size(len);
        self.custom_data(&[len], elements);
        handle
    }

    fn map_data(&mut self, len: usize, entries: impl FnOnce(&mut Self)) {
        let buckets = (len * 4).div_ceil(3).next_power_of_two().max(16);
        self.out.extend(0.75f32.to_be_bytes());
        self.size(if len == 0 { 0 } else { buckets / 4 * 3 });
        self.custom_data(&[buckets, len], entries);
    }

    fn custom_data(&mut self, sizes: &[usize], objects: impl FnOnce(&mut Self)) {
        self.out.extend([tag::BLOCK, 4 * sizes.len() as u8]);
        sizes.iter().for_each(|size| self.size(*size));
        objects(self);
        self.out.push(tag::END);
    }

    fn size(&mut self, size: usize) {
        self.out.extend((size as u32).to_be_bytes());
    }

    fn name(&mut self, name: &str) {
        self.out.extend((name.len() as u16).to_be_bytes());
        self.out.extend(name.as_bytes());
    }

    fn take_handle(&mut self) -> u32 {
        self.next_handle += 1;
        self.next_handle - 1
    }

    /// Writes a back-reference if `name` has been written, and otherwise notes that it comes next.
    fn refer_back(&mut self, name: Name) -> bool {
        let earlier = self.known.iter().find(|(known, _)| *known == name).copied();
        match earlier {
            Some((_, handle)) => self.reference(handle),
            None => self.known.push((name, self.next_handle)),
        }
        earlier.is_some()
    }

    fn descriptor(&mut self, class: &Class) {
        if self.refer_back(Name::Class(class.name)) {
            return;
        }
        self.take_handle();
        self.out.push(tag::DESCRIPTOR);
        self.name(class.name);
        self.out.extend(class.serial_version.to_be_bytes());
        self.out.push(class.flags);
        self.out.extend((class.fields.len() as u16).to_be_bytes());
        for (jvm_type, name) in class.fields {
            self.out.extend(jvm_type.bytes().take(1));
            self.name(name);
            if jvm_type.len() > 1 && !self.refer_back(Name::FieldType(jvm_type)) {
                self.string(jvm_type);
            }
        }
        self.out.push(tag::END);
        match class.parent {
            Some(parent) => self.descriptor(parent),
            None => self.null(),
        }
    }
}
