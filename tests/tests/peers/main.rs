//! Real third-party extenders behind the gateway, configured by the files in `config/samples`.

mod aliyun;
mod hami;
mod support;
