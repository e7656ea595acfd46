//! The session attributes of Spring Security: who is logged in, and the CSRF token.
//!
//! Only the name, the authorities and the CSRF token ever leave the edge. An ID token is read to find
//! its session at a provider's logout. Passwords and other tokens stay in the stored bytes.

mod context;
mod csrf;
mod login;
mod name;

pub use context::{Authentication, id_token, read};
pub use csrf::{Csrf, csrf_attribute, mask_csrf, read_csrf, write_csrf};
pub use login::write;
