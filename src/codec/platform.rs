//! Tells the JDK's classes from an application's.
//!
//! An application's object is shown by its fields. The JDK's are shown only in the forms that
//! docs/spring.md lists: the fields of the rest are internals, such as the bytes of a key.

const PACKAGES: [&str; 8] =
    ["java.", "javax.", "jdk.", "sun.", "com.sun.", "org.ietf.jgss.", "org.w3c.dom.", "org.xml.sax."];

/// Whether the class of this fully qualified name comes with Java.
pub(super) fn is_jdk_class(name: &[u8]) -> bool {
    PACKAGES.iter().any(|package| name.starts_with(package.as_bytes()))
}
