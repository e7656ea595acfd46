//! The members of `Edge-Session-Update`, which a route's `allow` chooses from.

/// One thing that an update can ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Member {
    Logout,
    Login,
    Rotate,
    Remove,
    Set,
    Increment,
    Append,
    Merge,
    Remember,
    Timeout,
    Revoke,
}

impl Member {
    /// In the order in which they apply.
    pub const ALL: [Self; 11] = [
        Self::Logout,
        Self::Login,
        Self::Rotate,
        Self::Remove,
        Self::Set,
        Self::Increment,
        Self::Append,
        Self::Merge,
        Self::Remember,
        Self::Timeout,
        Self::Revoke,
    ];

    /// For an origin behind a provider, which may neither log anyone in, end other sessions nor prolong this one.
    pub const FOR_TOOLS: [Self; 7] =
        [Self::Logout, Self::Rotate, Self::Remove, Self::Set, Self::Increment, Self::Append, Self::Merge];

    /// As it is written in an update and in settings.
    pub fn name(self) -> &'static str {
        match self {
            Self::Logout => "logout",
            Self::Login => "login",
            Self::Rotate => "rotate",
            Self::Remove => "remove",
            Self::Set => "set",
            Self::Increment => "increment",
            Self::Append => "append",
            Self::Merge => "merge",
            Self::Remember => "remember",
            Self::Timeout => "timeout",
            Self::Revoke => "revoke",
        }
    }
}
