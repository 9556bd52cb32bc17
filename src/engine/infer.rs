//! The pass that infers a schema.

use bumpalo::Bump;

use super::batches::{TEXT_BLOCK_BYTES, batches};
use super::counts::Counts;
use super::drive::{OnProgress, WorkerContext, drive};
use super::job::{MEMORY_CHUNK_BYTES, SMALL_CHUNK_BYTES};
use super::options::InputOptions;
use super::verdicts::Verdicts;
use crate::error::{Error, Result};
use crate::input::{Chunk, ReadOptions, Source};
use crate::json::Kind;
use crate::output::{Gathered, Merge, Sink};
use crate::record::{Unread, Workspace};
use crate::schema::{Inferred, Profile};

const SAMPLE_CHUNKS: usize = 2;
/// Measuring a profile takes a walk over all of it.
const BLOCKS_PER_SHRINK: usize = 8;

impl Merge for Profile {
    fn merge(&mut self, later: Self) {
        self.merge_records(later);
    }
}

/// A schema that every line holding a JSON object satisfies. Other lines count as rejected.
pub fn infer(sources: &[Source], options: &InputOptions, on_progress: OnProgress) -> Result<(Counts, Inferred)> {
    let mut profiles = Gathered::<Profile>::default();
    let counts = profile(sources, options.resolve(MEMORY_CHUNK_BYTES)?, on_progress, &mut profiles)?;
    Ok((counts, profiles.finish().infer()?))
}

/// As [`infer`], from the first lines alone.
pub fn infer_from_sample(sources: &[Source], options: &InputOptions, on_progress: OnProgress) -> Result<Inferred> {
    struct Sample(Profile, usize);

    impl Sink<Profile> for Sample {
        fn write(&mut self, profile: Profile) -> Result<()> {
            self.0.merge_records(profile);
            self.1 += 1;
            if self.1 < SAMPLE_CHUNKS { Ok(()) } else { Err(Error::Cancelled) }
        }
    }

    let reading = options.resolve(SMALL_CHUNK_BYTES)?;
    let reading = ReadOptions { threads: reading.threads.min(SAMPLE_CHUNKS), ..reading };
    let mut sample = Sample(Profile::default(), 0);
    match profile(sources, reading, on_progress, &mut sample) {
        Err(error) if sample.1 < SAMPLE_CHUNKS => Err(error),
        _ => sample.0.infer(),
    }
}

fn profile(
    sources: &[Source],
    reading: ReadOptions,
    on_progress: OnProgress,
    sink: &mut dyn Sink<Profile>,
) -> Result<Counts> {
    let worker = |chunk: &Chunk, context: &mut WorkerContext<Profile>| {
        let (mut verdicts, mut profile, mut arena) = (Verdicts::new(chunk), Profile::default(), Bump::new());
        for (number, block) in batches(&chunk.spans, TEXT_BLOCK_BYTES, false).enumerate() {
            context.check_cancelled()?;
            if (number + 1).is_multiple_of(BLOCKS_PER_SHRINK) {
                profile.shrink();
            }
            arena.reset();
            let mut space = Workspace::new(&arena, reading.syntax);
            for span in &chunk.spans[block] {
                let counts = verdicts.file_counts(span.file);
                match space.parse(chunk.bytes(span), span, reading.max_line_bytes) {
                    Ok(record) if record.kind() == Kind::Object => {
                        profile.add_record(record, (span.file, span.line));
                        counts.loaded += 1;
                    }
                    Err(Unread::Blank) => counts.blank += 1,
                    _ => counts.rejected += 1,
                }
            }
        }
        let bytes = profile.bytes_in_memory();
        context.emit(profile, bytes)?;
        Ok(verdicts.counts)
    };
    drive(sources, reading, on_progress, || worker, sink)
}
