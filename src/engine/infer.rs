//! The pass that infers a schema.

use bumpalo::Bump;

use super::counts::Counts;
use super::job::{InputOptions, MEMORY_CHUNK_BYTES};
use super::load::batches;
use super::schedule::{OnProgress, WorkerContext, drive};
use super::verdicts::Verdicts;
use crate::error::Result;
use crate::input::{Chunk, Source};
use crate::json::Kind;
use crate::output::{Gathered, Merge};
use crate::record::{Unread, Workspace};
use crate::schema::Profile;

impl Merge for Profile {
    fn merge(&mut self, later: Self) {
        self.merge_records(later);
    }
}

/// A schema that every line holding a JSON object satisfies. Other lines count as rejected.
pub fn infer(
    sources: &[Source],
    options: &InputOptions,
    on_progress: OnProgress,
) -> Result<(Counts, serde_json::Value)> {
    let worker = |chunk: &Chunk, _: &mut WorkerContext| {
        let (mut verdicts, mut profile, mut arena) = (Verdicts::new(chunk), Profile::default(), Bump::new());
        for batch in batches(&chunk.spans, 0, false) {
            arena.reset();
            let mut space = Workspace::new(&arena, false);
            for span in &chunk.spans[batch] {
                let counts = verdicts.file_counts(span.file);
                match space.parse(chunk.bytes(span), span, options.max_line_bytes) {
                    Ok(record) if record.kind() == Kind::Object => {
                        profile.add_record(record);
                        counts.loaded += 1;
                    }
                    Err(Unread::Blank) => counts.blank += 1,
                    _ => counts.rejected += 1,
                }
            }
        }
        Ok((verdicts.counts, profile))
    };
    let mut profiles = Gathered::<Profile>::default();
    let counts = drive(sources, options.resolve(MEMORY_CHUNK_BYTES)?, on_progress, || worker, &mut profiles)?;
    Ok((counts, profiles.finish().into_schema()?))
}
