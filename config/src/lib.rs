//! The gateway's settings: their types, how they are loaded, and what is printed from them.

mod error;
mod extender;
mod load;
mod names;
pub mod print;
mod settings;
mod verb;
mod warnings;

pub use error::ConfigError;
pub use extender::{Backend, Extender, Protocol, Remote, Tls};
pub use load::Overrides;
pub use load::limits::{MAX_EXTENDERS, MAX_FILE_SIZE};
pub use settings::{
    Admission, AdmissionEndpoint, Auth, Config, LeaderElection, Nomination, Reservations, Secret, Volcano,
};
pub use verb::Verb;
