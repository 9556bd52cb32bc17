//! JSON Schemas: checking and compiling them, wording their errors, and the table layout they imply.

mod dialect;
mod expansion;
mod explain;
mod formats;
mod guide;
mod infer;
mod layout;
mod messages;
mod pattern;
mod prepare;
mod shape;
mod shaper;
mod validator;

pub use explain::{Explainer, Violation};
pub use guide::{FixedGuide, Guide, Inside};
pub use infer::Profile;
pub use layout::{LayoutOptions, PruneNames};
pub use prepare::ReadReference;
pub use validator::{Schema, SchemaOptions};
