//! One cell of the matrix, and how each side is configured for it. docs/spring.md has the same
//! pairs of properties and settings.

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Boot {
    Three,
    Four,
}

impl Boot {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Three => "boot3",
            Self::Four => "boot4",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Cell {
    pub(crate) boot: Boot,
    pub(crate) layout: &'static str,
    /// The value of `app.serializer`.
    pub(crate) serializer: &'static str,
    pub(crate) namespace: &'static str,
}

impl Cell {
    pub(crate) fn new(boot: Boot, layout: &'static str, serializer: &'static str) -> Self {
        Self { boot, layout, serializer, namespace: "spring:session" }
    }

    pub(crate) fn is_reactive(self) -> bool {
        self.layout.starts_with("reactive")
    }

    pub(crate) fn is_indexed(self) -> bool {
        self.layout.contains("indexed")
    }

    /// Whether Spring can read its own security context and CSRF token back.
    pub(crate) fn has_form_login(self) -> bool {
        matches!(self.serializer, "jdk" | "security")
    }

    pub(crate) fn principal_attribute(self) -> &'static str {
        match self.layout {
            "reactive-indexed" => "PRINCIPAL_NAME_INDEX_NAME",
            _ => "org.springframework.session.FindByIndexNameSessionRepository.PRINCIPAL_NAME_INDEX_NAME",
        }
    }

    pub(crate) fn properties(self) -> Vec<String> {
        let prefix = match self.boot {
            Boot::Three => "spring.session.redis",
            Boot::Four => "spring.session.data.redis",
        };
        let mut properties = vec![
            format!("{prefix}.namespace={}", self.namespace),
            format!("app.serializer={}", self.serializer),
            // Without `Long` on its allow-list, an indexed repository can't read its own events.
            format!("app.allow-long={}", self.is_indexed()),
        ];
        if self.is_reactive() {
            properties.push("spring.main.web-application-type=reactive".into());
        }
        if self.is_indexed() {
            properties.push(format!("{prefix}.repository-type=indexed"));
        }
        if self.is_indexed() && !self.is_reactive() {
            // Every second instead of every minute, so that it meets the tests' sessions.
            properties.push(format!("{prefix}.cleanup-cron=* * * * * *"));
        }
        if self.layout == "indexed-sorted" {
            properties.push(format!("app.sorted-namespace={}", self.namespace));
        }
        properties
    }

    pub(crate) fn encoding(self) -> &'static str {
        match self.serializer {
            "typed" | "security" | "moving" => "json-typed",
            same => same,
        }
    }
}
