//! What the JDK's own classes mean, going by their documented serialized forms.
//!
//! - The nearest superclass that we know decides, so an application's `extends HashMap` is a map.
//! - A collection whose declared size differs from its content is malformed.
//! - Any other class of the JDK has no JSON form, since its fields are not what it means.
//! - Any other class is its fields.

use serde_json::Value;

use super::graph::{Cursor, Item, Node};
use super::{Error, decimal, decode_text, flag, time};
use crate::codec::platform::is_jdk_class;
use crate::codec::view::View;

/// Wrappers round one collection, such as unmodifiable round synchronized. A cycle has more.
const MAX_WRAPPERS: usize = 8;

const PACKAGES_WITH_FORMS: [&str; 6] =
    ["java.lang.", "java.util.", "java.time.", "java.math.", "java.sql.", "java.net."];

pub(super) enum Shape<'a> {
    Scalar(Value),
    List(&'a [Item<'a>]),
    /// Keys and values in turn.
    Map(&'a [Item<'a>]),
    /// A map of one key and its value.
    Entry(Cursor<'a>, Cursor<'a>),
    /// A set kept as the keys of a map: keys and values in turn.
    Keys(&'a [Item<'a>]),
    Primitives(u8, &'a [u8]),
    Fields(&'a [(&'a [u8], Item<'a>)]),
}

/// How a known class keeps its content.
enum Form {
    /// It stands for the value of this field.
    Wrapper(&'static str),
    /// It is the set of the keys of the map in this field.
    KeysOf(&'static str),
    /// A block that ends in the number of elements, then the elements.
    List,
    /// A block that ends in the number of entries, then keys and values.
    Map,
    /// Anything else that takes a few lines of code.
    Special,
}

fn form(class: &[u8]) -> Option<Form> {
    Some(match class.strip_prefix(b"java.")? {
        b"lang.Boolean"
        | b"lang.Byte"
        | b"lang.Character"
        | b"lang.Double"
        | b"lang.Float"
        | b"lang.Integer"
        | b"lang.Long"
        | b"lang.Short"
        | b"util.concurrent.atomic.AtomicInteger"
        | b"util.concurrent.atomic.AtomicLong"
        | b"util.concurrent.atomic.AtomicReference" => Form::Wrapper("value"),
        b"util.Collections$UnmodifiableCollection"
        | b"util.Collections$SynchronizedCollection"
        | b"util.Collections$CheckedCollection" => Form::Wrapper("c"),
        b"util.Collections$UnmodifiableMap" | b"util.Collections$SynchronizedMap" | b"util.Collections$CheckedMap" => {
            Form::Wrapper("m")
        }
        b"util.Arrays$ArrayList" => Form::Wrapper("a"),
        b"util.EnumSet$SerializationProxy" => Form::Wrapper("elements"),
        b"util.concurrent.CopyOnWriteArraySet" => Form::Wrapper("al"),
        b"net.URI" => Form::Wrapper("string"),
        b"util.Currency" => Form::Wrapper("currencyCode"),
        b"util.Collections$SetFromMap" | b"util.concurrent.ConcurrentSkipListSet" => Form::KeysOf("m"),
        b"util.concurrent.ConcurrentHashMap$CollectionView" => Form::KeysOf("map"),
        b"util.ArrayList"
        | b"util.LinkedList"
        | b"util.ArrayDeque"
        | b"util.HashSet"
        | b"util.TreeSet"
        | b"util.concurrent.CopyOnWriteArrayList" => Form::List,
        b"util.HashMap" | b"util.TreeMap" | b"util.Hashtable" | b"util.EnumMap" | b"util.IdentityHashMap" => Form::Map,
        // These only add an order or a view to a superclass above.
        b"util.LinkedHashMap" | b"util.LinkedHashSet" | b"util.Properties" | b"util.Stack" => {
            return None;
        }
        _ => Form::Special,
    })
}

impl<'a> Cursor<'a> {
    pub(super) fn shape(self) -> Result<Shape<'a>, Error> {
        self.unwrapped(MAX_WRAPPERS)
    }

    fn unwrapped(self, wrappers: usize) -> Result<Shape<'a>, Error> {
        let object = match self.node() {
            None => return scalar(self.item).map(Shape::Scalar),
            Some(Node::Array(items)) => return Ok(Shape::List(items)),
            Some(Node::Primitives(letter, bytes)) => return Ok(Shape::Primitives(*letter, bytes)),
            Some(Node::Object(object)) => object,
            Some(_) => return Err(Error::NoJsonForm),
        };
        let inner = |field| {
            let left = wrappers.checked_sub(1).ok_or(Error::TooDeep)?;
            self.field(field).ok_or(Error::Malformed)?.unwrapped(left)
        };
        if self.is_unlisted() {
            return Err(Error::NoJsonForm);
        }
        let mut is_plain = true;
        for class in self.classes() {
            match form(class.name) {
                Some(Form::Wrapper(field)) => return inner(field),
                Some(Form::KeysOf(field)) => {
                    let Shape::Map(entries) = inner(field)? else {
                        return Err(Error::Malformed);
                    };
                    return Ok(Shape::Keys(entries));
                }
                Some(Form::List) => return counted(&object.custom, 1).map(Shape::List),
                Some(Form::Map) => return counted(&object.custom, 2).map(Shape::Map),
                Some(Form::Special) => match self.special(class.name, &object.custom) {
                    Some(shape) => return Ok(shape),
                    None => is_plain = false,
                },
                None => is_plain &= class.flags & flag::EXTERNALIZABLE == 0,
            }
        }
        if is_plain { Ok(Shape::Fields(&object.fields)) } else { Err(Error::NoJsonForm) }
    }

    /// Whether this is of one of the JDK's packages that have no form, whatever it extends.
    fn is_unlisted(self) -> bool {
        let has_forms = |name: &[u8]| PACKAGES_WITH_FORMS.iter().any(|package| name.starts_with(package.as_bytes()));
        self.classes().any(|class| is_jdk_class(class.name) && !has_forms(class.name)) && !self.is_a("java.lang.Enum")
    }

    fn special(self, class: &[u8], custom: &'a [Item<'a>]) -> Option<Shape<'a>> {
        Some(match class.strip_prefix(b"java.")? {
            b"util.Collections$EmptyList" | b"util.Collections$EmptySet" => Shape::List(&[]),
            b"util.Collections$EmptyMap" => Shape::Map(&[]),
            b"util.Collections$SingletonList" | b"util.Collections$SingletonSet" => {
                let (_, element) = self.object()?.fields.first()?;
                Shape::List(std::slice::from_ref(element))
            }
            b"util.Collections$SingletonMap" => Shape::Entry(self.field("k")?, self.field("v")?),
            b"util.CollSer" => {
                let items = counted(custom, 1).ok()?;
                match self.int_field("tag")? & 0xff {
                    1 | 2 | 4 => Shape::List(items),
                    3 => entries(items)?,
                    _ => return None,
                }
            }
            b"util.Vector" => {
                let Node::Array(slots) = self.field("elementData")?.node()? else {
                    return None;
                };
                Shape::List(slots.get(..self.int_field("elementCount")?.try_into().ok()?)?)
            }
            b"util.PriorityQueue" => {
                let size: usize = self.int_field("size")?.try_into().ok()?;
                Shape::List(custom.get(1..)?.get(..size)?)
            }
            // The concurrent collections can't know their size in advance, and end with nulls.
            b"util.concurrent.ConcurrentHashMap" | b"util.concurrent.ConcurrentSkipListMap" => {
                entries(until_null(custom)?)?
            }
            b"util.concurrent.ConcurrentLinkedQueue" | b"util.concurrent.ConcurrentLinkedDeque" => {
                Shape::List(until_null(custom)?)
            }
            other => Shape::Scalar(self.special_scalar(other, custom)?),
        })
    }

    fn special_scalar(self, class: &[u8], custom: &[Item<'_>]) -> Option<Value> {
        match (class, custom) {
            (b"lang.Enum", [name]) => scalar(*name).ok(),
            (b"time.Ser", [Item::Block(bytes)]) => time::text(bytes).map(Value::String),
            (b"util.Date", [Item::Block(bytes), ..]) => {
                let millis = i64::from_be_bytes((*bytes).try_into().ok()?);
                // `java.sql.Timestamp` keeps the fraction of its second apart.
                let nanos = self.is_a("java.sql.Timestamp").then(|| self.int_field("nanos"));
                let fraction = nanos.flatten().unwrap_or(0) / 1_000_000;
                Some(millis.checked_add(fraction)?.into())
            }
            (b"util.UUID", _) => {
                let half = |name| self.int_field(name).map(i64::cast_unsigned);
                let id = uuid::Uuid::from_u64_pair(half("mostSigBits")?, half("leastSigBits")?);
                Some(id.to_string().into())
            }
            (b"math.BigInteger", _) => self.big_number(0),
            (b"math.BigDecimal", _) => self.field("intVal")?.big_number(self.int_field("scale")?),
            (b"util.concurrent.atomic.AtomicBoolean", _) => Some((self.int_field("value")? != 0).into()),
            (b"util.Locale", _) => {
                // As `Locale.toString` and Jackson spell it.
                let mut name = String::new();
                for field in ["language", "country", "variant"] {
                    let Item::Text(part) = self.field(field)?.item else {
                        return None;
                    };
                    name += &decode_text(part).ok()?;
                    name.push('_');
                }
                Some(name.trim_end_matches('_').into())
            }
            _ => None,
        }
    }

    fn big_number(self, scale: i64) -> Option<Value> {
        let Node::Primitives(b'B', magnitude) = self.field("magnitude")?.node()? else {
            return None;
        };
        decimal::to_json(self.int_field("signum")? < 0, magnitude, scale)
    }
}

fn scalar(item: Item<'_>) -> Result<Value, Error> {
    let finite = |n| serde_json::Number::from_f64(n).map(Value::Number);
    match item {
        Item::Null => Some(Value::Null),
        Item::Bool(flag) => Some(flag.into()),
        Item::Int(n) => Some(n.into()),
        Item::Double(n) => finite(n),
        // By way of text, since widening would turn 0.1 into 0.10000000149011612.
        Item::Float(n) => n.to_string().parse().ok().and_then(finite),
        Item::Char(unit) => char::from_u32(unit.into()).map(|c| c.to_string().into()),
        Item::Text(text) => Some(decode_text(text)?.into()),
        Item::Block(_) | Item::Node(_) => None,
    }
    .ok_or(Error::NoJsonForm)
}

/// The items after the first block, whose last four bytes count them in groups of `group`.
fn counted<'a>(custom: &'a [Item<'a>], group: usize) -> Result<&'a [Item<'a>], Error> {
    // A `TreeSet` writes its comparator first.
    let ([Item::Block(head), items @ ..] | [_, Item::Block(head), items @ ..]) = custom else {
        return Err(Error::Malformed);
    };
    let count = u32::from_be_bytes(*head.last_chunk().ok_or(Error::Malformed)?) as usize;
    if count.checked_mul(group) != Some(items.len()) {
        return Err(Error::Malformed);
    }
    Ok(items)
}

fn until_null<'a>(items: &'a [Item<'a>]) -> Option<&'a [Item<'a>]> {
    match items {
        [content @ .., Item::Null, Item::Null] | [content @ .., Item::Null] => Some(content),
        _ => None,
    }
}

fn entries<'a>(items: &'a [Item<'a>]) -> Option<Shape<'a>> {
    items.len().is_multiple_of(2).then_some(Shape::Map(items))
}

impl View for Cursor<'_> {
    fn get(self, name: &str) -> Option<Self> {
        let found = self.field(name).or_else(|| {
            let is_name = |key| matches!(key, Item::Text(key) if key == name.as_bytes());
            match self.shape().ok()? {
                Shape::Map(items) => {
                    items.chunks_exact(2).find(|entry| is_name(entry[0])).map(|entry| self.at(entry[1]))
                }
                Shape::Entry(key, value) => is_name(key.item).then_some(value),
                _ => None,
            }
        })?;
        (!matches!(found.item, Item::Null)).then_some(found)
    }

    fn has(self, name: &str) -> bool {
        self.field(name).is_some()
    }

    fn is_a(self, class: &str) -> bool {
        self.classes().any(|own| own.name == class.as_bytes())
    }

    fn text(self) -> Option<String> {
        match self.shape().ok()? {
            Shape::Scalar(Value::String(text)) => Some(text),
            Shape::Scalar(Value::Number(n)) => Some(n.to_string()),
            _ => None,
        }
    }

    fn flag(self) -> Option<bool> {
        match self.shape().ok()? {
            Shape::Scalar(value) => value.as_bool(),
            _ => None,
        }
    }

    fn elements(self) -> Vec<Self> {
        let (items, step) = match self.shape() {
            Ok(Shape::List(items)) => (items, 1),
            Ok(Shape::Keys(items)) => (items, 2),
            _ => return Vec::new(),
        };
        let items = items.iter().step_by(step);
        items.map(|item| self.at(*item)).collect()
    }
}
