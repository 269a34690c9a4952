//! Limits on the config.

/// The limit in bytes on the config and on each file that it names. A ConfigMap holds no more.
pub const MAX_FILE_SIZE: u64 = 1 << 20;

pub const MAX_EXTENDERS: usize = 256;
