//! The JDK's classes that are written here, as a stream describes them.

use super::flag;

pub(in crate::codec) struct Class {
    pub(super) name: &'static str,
    pub(super) serial_version: u64,
    pub(super) flags: u8,
    /// Each field's JVM type and name: primitives first, and each group sorted by name.
    pub(super) fields: &'static [(&'static str, &'static str)],
    pub(super) parent: Option<&'static Class>,
}

impl Class {
    pub(in crate::codec) const fn new(
        name: &'static str,
        serial_version: u64,
        fields: &'static [(&'static str, &'static str)],
    ) -> Self {
        Self { name, serial_version, flags: flag::SERIALIZABLE, fields, parent: None }
    }

    pub(in crate::codec) const fn extends(mut self, parent: &'static Class) -> Self {
        self.parent = Some(parent);
        self
    }

    const fn with_custom_data(mut self) -> Self {
        self.flags |= flag::CUSTOM_DATA;
        self
    }

    pub(in crate::codec) const fn name(&self) -> &'static str {
        self.name
    }
}

pub(super) static NUMBER: Class = Class::new("java.lang.Number", 0x86ac_951d_0b94_e08b, &[]);
pub(super) static LONG: Class = Class::new("java.lang.Long", 0x3b8b_e490_cc8f_23df, &[("J", "value")]).extends(&NUMBER);
pub(super) static INTEGER: Class =
    Class::new("java.lang.Integer", 0x12e2_a0a4_f781_8738, &[("I", "value")]).extends(&NUMBER);
pub(super) static DOUBLE: Class =
    Class::new("java.lang.Double", 0x80b3_c24a_296b_fb04, &[("D", "value")]).extends(&NUMBER);
pub(super) static BYTE: Class = Class::new("java.lang.Byte", 0x9c4e_6084_ee50_f51c, &[("B", "value")]).extends(&NUMBER);
pub(super) static SHORT: Class =
    Class::new("java.lang.Short", 0x684d_3713_3460_da52, &[("S", "value")]).extends(&NUMBER);
pub(super) static FLOAT: Class =
    Class::new("java.lang.Float", 0xdaed_c9a2_db3c_f0ec, &[("F", "value")]).extends(&NUMBER);
pub(super) static BIG_INTEGER: Class = Class::new(
    "java.math.BigInteger",
    0x8cfc_9f1f_a93b_fb1d,
    &[
        ("I", "bitCount"),
        ("I", "bitLength"),
        ("I", "firstNonzeroByteNum"),
        ("I", "lowestSetBit"),
        ("I", "signum"),
        ("[B", "magnitude"),
    ],
)
.extends(&NUMBER)
.with_custom_data();
pub(super) static BIG_DECIMAL: Class =
    Class::new("java.math.BigDecimal", 0x54c7_1557_f981_284f, &[("I", "scale"), ("Ljava/math/BigInteger;", "intVal")])
        .extends(&NUMBER)
        .with_custom_data();
pub(super) static BYTES: Class = Class::new("[B", 0xacf3_17f8_0608_54e0, &[]);
pub(super) static BOOLEAN: Class = Class::new("java.lang.Boolean", 0xcd20_7280_d59c_faee, &[("Z", "value")]);
pub(super) static ARRAY_LIST: Class =
    Class::new("java.util.ArrayList", 0x7881_d21d_99c7_619d, &[("I", "size")]).with_custom_data();
pub(super) static TREE_SET: Class = Class::new("java.util.TreeSet", 0xdd98_5093_95ed_875b, &[]).with_custom_data();
pub(super) static HASH_MAP: Class =
    Class::new("java.util.HashMap", 0x0507_dac1_c316_60d1, &[("F", "loadFactor"), ("I", "threshold")])
        .with_custom_data();
pub(super) static LINKED_HASH_MAP: Class =
    Class::new("java.util.LinkedHashMap", 0x34c0_4e5c_106c_c0fb, &[("Z", "accessOrder")]).extends(&HASH_MAP);
static UNMODIFIABLE: Class = Class::new(
    "java.util.Collections$UnmodifiableCollection",
    0x1942_0080_cb5e_f71e,
    &[("Ljava/util/Collection;", "c")],
);
pub(super) static UNMODIFIABLE_LIST: Class =
    Class::new("java.util.Collections$UnmodifiableList", 0xfc0f_2531_b5ec_8e10, &[("Ljava/util/List;", "list")])
        .extends(&UNMODIFIABLE);
pub(super) static UNMODIFIABLE_SET: Class =
    Class::new("java.util.Collections$UnmodifiableSet", 0x801d_92d1_8f9b_8055, &[]).extends(&UNMODIFIABLE);
