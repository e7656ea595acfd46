//! The command line. Its comments are the text of `--help`.

use std::num::{NonZeroU16, NonZeroU32};
use std::path::PathBuf;

use clap::{Args, Parser};

const VARIABLES: &str = "\
Variables come from EDGE_SESSION_<NAME>, or from the file that EDGE_SESSION_<NAME>_FILE names:
ORIGIN, REDIS_URL, REDIS_READ_URL, CONFIG, ORIGIN_SECRET, SIGNING_KEY, ADMIN_TOKEN, OPERATOR_TOKENS,
SWEEP_TOKEN, GATEWAY_TOKEN, WEBHOOK_SECRET, CLIENT_SECRETS and ENCRYPTION_KEY.
SIGHUP has `serve` read those files, the settings and the certificate again.";

/// Spring Session at the edge: sessions in Redis for origins in any language
#[derive(Parser)]
#[command(name = "edge-session", version, after_help = VARIABLES)]
pub enum Command {
    /// Run the proxy, the operator's API and the reaper
    #[command(after_help = VARIABLES)]
    Serve(Options),
    /// Check a config file and the variables that are set, and connect to nothing
    Check(CheckOptions),
    /// Compare the settings with what Redis holds, and try each origin
    Doctor(Sources),
    /// End the sessions that are due, send the webhooks that are due, and exit
    Sweep(Sources),
}

/// The flags that say where variables come from.
#[derive(Args)]
pub struct Sources {
    /// Where requests go, unless their route names another origin. Commas separate an app's instances
    #[arg(long, value_name = "URL")]
    pub origin: Option<String>,
    /// Default: redis://127.0.0.1:6379. Other users can read a flag, so give a password by the variable
    #[arg(long, value_name = "URL")]
    pub redis_url: Option<String>,
    /// The settings, in TOML
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// Take each variable that is not otherwise set from the file of its name here, such as redis_url
    #[arg(long, value_name = "DIR", env = "EDGE_SESSION_SECRETS")]
    pub secrets: Option<PathBuf>,
}

/// The flags of `check`.
#[derive(Args)]
pub struct CheckOptions {
    #[command(flatten)]
    pub options: Options,
    /// Also refuse the settings that Spin can't honour
    #[arg(long)]
    pub for_spin: bool,
}

/// The flags of `serve`.
#[derive(Args)]
pub struct Options {
    #[command(flatten)]
    pub sources: Sources,
    /// The public address
    #[arg(long, value_name = "ADDR", env = "EDGE_SESSION_LISTEN", default_value = "127.0.0.1:3000")]
    pub listen: String,
    /// Serve the operator's routes here, and not on the public address
    #[arg(long, value_name = "ADDR", env = "EDGE_SESSION_ADMIN_LISTEN")]
    pub admin_listen: Option<String>,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", env = "EDGE_SESSION_TLS_CERT", requires = "tls_key")]
    pub tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", env = "EDGE_SESSION_TLS_KEY", requires = "tls_cert")]
    pub tls_key: Option<PathBuf>,
    /// Threads for requests. Default: one for each core
    #[arg(long, value_name = "N", env = "EDGE_SESSION_THREADS")]
    pub threads: Option<NonZeroU16>,
    /// Refuse clients beyond this many, or beyond what the limit on open files allows
    #[arg(long, value_name = "N", env = "EDGE_SESSION_MAX_CONNECTIONS", default_value = "10000")]
    pub max_connections: NonZeroU32,
    /// Close a connection that has had no request for this long. Make it longer than a load balancer's own limit
    #[arg(long, value_name = "SECONDS", env = "EDGE_SESSION_KEEP_ALIVE", default_value = "75")]
    pub keep_alive: NonZeroU32,
    /// Reload the settings when their file changes, and not only at SIGHUP
    #[arg(long, env = "EDGE_SESSION_WATCH")]
    pub watch: bool,
    /// After SIGTERM, go on taking connections for this long while `ready` fails
    #[arg(long, value_name = "SECONDS", env = "EDGE_SESSION_DRAIN_DELAY", default_value = "5")]
    pub drain_delay: u32,
    /// Leave key events, sweeps and webhooks to other replicas
    #[arg(long, env = "EDGE_SESSION_NO_REAPER")]
    pub no_reaper: bool,
}
