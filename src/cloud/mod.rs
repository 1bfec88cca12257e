//! Each cloud's credentials, and what its adapters share.

#[cfg(feature = "aws")]
pub mod aws;
#[cfg(feature = "azure")]
pub mod azure;
#[cfg(any(feature = "google", feature = "cloud-tasks"))]
pub mod google;
