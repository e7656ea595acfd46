//! The sets of keys that Spring Session's Redis repositories keep.

/// One of Spring's repositories. docs/spring.md says which settings choose each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Layout {
    Plain,
    Indexed,
    IndexedSorted,
    Reactive,
    ReactiveIndexed,
}

/// Where a layout lists what expires when.
#[derive(Clone, Copy, PartialEq)]
pub enum ExpiryIndex {
    /// A set for each minute.
    Buckets,
    /// One sorted set.
    Sorted,
}

impl Layout {
    /// As it is written in settings.
    pub fn name(self) -> &'static str {
        super::LAYOUTS.iter().find(|(_, layout)| *layout == self).map_or("", |(name, _)| name)
    }

    /// None where only the hash's own time to live ends a session.
    pub fn expiry_index(self) -> Option<ExpiryIndex> {
        match self {
            Self::Plain | Self::Reactive => None,
            Self::Indexed => Some(ExpiryIndex::Buckets),
            Self::IndexedSorted | Self::ReactiveIndexed => Some(ExpiryIndex::Sorted),
        }
    }

    /// Whether Spring keeps indexes by expiry and by user beside the hash.
    pub fn is_indexed(self) -> bool {
        self.expiry_index().is_some()
    }

    /// Whether the Spring app is on WebFlux.
    pub fn is_reactive(self) -> bool {
        matches!(self, Self::Reactive | Self::ReactiveIndexed)
    }
}
