//! JSON Schemas: checking and compiling them, wording their errors, and the table layout they imply.

mod branches;
mod conversions;
mod describe;
mod dialect;
mod expansion;
mod explain;
mod formats;
mod guess;
mod infer;
mod layout;
mod maps;
mod messages;
mod metaschema;
mod patience;
mod pattern;
mod prepare;
mod profile;
mod seen;
mod shape;
mod shape_tree;
mod shaper;
mod statistics;
mod subschema;
mod validator;

pub use conversions::{Conversions, Reach};
pub use describe::FieldProfile;
pub use explain::{Explainer, Violation};
pub use formats::FORMATS;
pub use infer::Inferred;
pub use layout::{LayoutOptions, PruneNames};
pub use prepare::ReadReference;
pub use profile::{MAX_INFERRED_FIELDS, Profile, Profiling};
pub use seen::TypeCount;
pub use shape_tree::{FieldTrees, Members, ShapeTree};
pub use subschema::{Plain, Subschema};
pub use validator::{Schema, SchemaOptions};
