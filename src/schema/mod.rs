//! JSON Schemas: checking and compiling them, wording their errors, and the table layout they imply.

mod dialect;
mod expansion;
mod explain;
mod formats;
mod guess;
mod infer;
mod layout;
mod messages;
mod metaschema;
mod pattern;
mod prepare;
mod shape;
mod shape_tree;
mod shaper;
mod subschema;
mod validator;

pub use explain::{Explainer, Violation};
pub use formats::FORMATS;
pub use guess::confirming_schema;
pub use infer::Profile;
pub use layout::{LayoutOptions, PruneNames};
pub use prepare::ReadReference;
pub use shape_tree::{FieldTrees, Members, ShapeTree};
pub use subschema::{Plain, Subschema};
pub use validator::{Schema, SchemaOptions};
