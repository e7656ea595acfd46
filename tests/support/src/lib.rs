//! Real servers and a plain HTTP client for the black-box tests. Nothing here links the product.
//!
//! | Variable | Meaning |
//! |---|---|
//! | `EDGE_FORMS` | What [`each_form`] and [`each_layout`] run on: `all` (the default), `layouts` or `one`. |
//! | `EDGE_HOST` | `spin`, or the stand-in. The scripts set it. |
//! | `EDGE_MODE` | How a [`Rig`] is deployed: see [`Mode`]. `native` puts any suite on the native server. |
//! | `EDGE_SERVER` | The native server's program, if not `target/debug/edge-session`. |
//! | `REDIS_SERVER` | The server's program, if not `redis-server`. |

mod browser;
mod clock;
mod cluster;
mod crowd;
mod device;
mod edge;
mod events;
mod gateway;
mod http;
mod mode;
mod origin;
mod port;
mod process;
mod provider;
mod redis;
mod rig;
mod wait;

pub use ::redis::Value as RedisValue;

pub use self::browser::{Browser, Held};
pub use self::crowd::Crowd;
pub use self::device::Device;
pub use self::edge::{Edge, STAND_IN, environment, serve_script, server_command, server_program};
pub use self::gateway::{GATEWAY_TOKEN, gateway_question};
pub use self::http::{Message, Request, Wire};
pub use self::mode::Mode;
pub use self::origin::{Call, Server};
pub use self::port::free_port;
pub use self::process::Process;
pub use self::provider::{Provider, ProviderState, parameters};
pub use self::redis::{Node, Redis};
pub use self::rig::{
    ADMIN_TOKEN, LAYOUTS, Rig, SWEEP_TOKEN, Setup, WEBHOOK_SECRET, each_form, each_layout, each_own_form, layouts,
};
pub use self::wait::{eventually, in_parallel, now, until};
