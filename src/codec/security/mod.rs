//! The session attributes of Spring Security: who is logged in, and the CSRF token.
//!
//! Only the name, the authorities and the CSRF token are ever taken out. Passwords and OAuth2
//! tokens stay in the stored bytes.

mod context;
mod csrf;
mod login;
mod name;

pub use context::{Authentication, read};
pub use csrf::{Csrf, csrf_attribute, mask_csrf, read_csrf, write_csrf};
pub use login::write;
