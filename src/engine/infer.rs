//! The pass that infers a schema, or describes the fields.

use bumpalo::Bump;

use super::batches::{TEXT_BLOCK_BYTES, batches};
use super::counts::Counts;
use super::drive::{OnProgress, WorkerContext, drive};
use super::job::{MEMORY_CHUNK_BYTES, SMALL_CHUNK_BYTES};
use super::options::Options;
use super::verdicts::Verdicts;
use crate::error::{Error, Result};
use crate::input::{Chunk, ReadOptions, Source};
use crate::json::Kind;
use crate::output::{Gathered, Merge, Sink};
use crate::record::{Unread, Workspace};
use crate::schema::{FieldProfile, Inferred, Profile, Profiling};

const SAMPLE_CHUNKS: usize = 2;
/// Merging a chunk's statistics costs the same for any size of chunk.
const DESCRIBED_CHUNK_BYTES: usize = 4 << 20;
/// Measuring a profile takes a walk over all of it.
const BLOCKS_PER_SHRINK: usize = 8;

impl Merge for Profile {
    fn merge(&mut self, later: Self) {
        self.merge_records(later);
    }
}

/// A schema that every line holding a JSON object satisfies. Other lines count as rejected.
pub fn infer(sources: &[Source], options: &Options, on_progress: OnProgress) -> Result<(Counts, Inferred)> {
    let (mut profiles, profiling) = (Gathered::<Profile>::default(), options.profiling());
    let counts = profile(sources, options.input.resolve(MEMORY_CHUNK_BYTES)?, &profiling, on_progress, &mut profiles)?;
    Ok((counts, profiles.finish().infer(&profiling)?))
}

/// Every field of the lines that hold a JSON object. Other lines count as rejected.
pub fn describe(sources: &[Source], options: &Options, on_progress: OnProgress) -> Result<(Counts, Vec<FieldProfile>)> {
    let mut profiles = Gathered::<Profile>::default();
    let profiling = Profiling { keeps_statistics: true, ..Profiling::default() };
    let counts =
        profile(sources, options.input.resolve(DESCRIBED_CHUNK_BYTES)?, &profiling, on_progress, &mut profiles)?;
    Ok((counts, profiles.finish().describe()?))
}

/// As [`infer`], from the first lines alone.
pub fn infer_from_sample(sources: &[Source], options: &Options, on_progress: OnProgress) -> Result<Inferred> {
    struct Sample(Profile, usize);

    impl Sink<Profile> for Sample {
        fn write(&mut self, profile: Profile) -> Result<()> {
            self.0.merge_records(profile);
            self.1 += 1;
            if self.1 < SAMPLE_CHUNKS { Ok(()) } else { Err(Error::Cancelled) }
        }
    }

    let reading = options.input.resolve(SMALL_CHUNK_BYTES)?;
    let reading = ReadOptions { threads: reading.threads.min(SAMPLE_CHUNKS), ..reading };
    let (mut sample, profiling) = (Sample(Profile::default(), 0), options.profiling());
    match profile(sources, reading, &profiling, on_progress, &mut sample) {
        Err(error) if sample.1 < SAMPLE_CHUNKS => Err(error),
        _ => sample.0.infer(&profiling),
    }
}

fn profile(
    sources: &[Source],
    reading: ReadOptions,
    profiling: &Profiling,
    on_progress: OnProgress,
    sink: &mut dyn Sink<Profile>,
) -> Result<Counts> {
    // A file that fails is taken back whole, so a worker continues a profile only within one file.
    let work = |chunk: &Chunk, context: &mut WorkerContext<Profile>, earlier: &mut Option<(u32, Profile)>| {
        let file = chunk.spans.first().map(|span| span.file);
        let file = file.filter(|file| chunk.spans.last().is_some_and(|span| span.file == *file));
        let mut profile = earlier.take().filter(|earlier| Some(earlier.0) == file).unwrap_or_default().1;
        let (mut verdicts, mut arena) = (Verdicts::new(chunk), Bump::new());
        let mut wanted = context.rows_wanted;
        'chunk: for (number, block) in batches(&chunk.spans, TEXT_BLOCK_BYTES, false).enumerate() {
            context.check_cancelled()?;
            if (number + 1).is_multiple_of(BLOCKS_PER_SHRINK) {
                profile.shrink();
            }
            arena.reset();
            let mut space = Workspace::new(&arena, reading.syntax);
            for index in block {
                let span = &chunk.spans[index];
                let counts = verdicts.file_counts(span.file);
                match space.parse(chunk.bytes(span), span, reading.max_line_bytes) {
                    Ok(record) if record.kind() == Kind::Object => {
                        profile.add_record(record, (span.file, span.line), profiling);
                        counts.loaded += 1;
                        wanted -= 1;
                    }
                    Err(Unread::Blank) => counts.blank += 1,
                    _ => counts.rejected += 1,
                }
                if wanted == 0 {
                    verdicts.end_after(&chunk.spans[..=index]);
                    break 'chunk;
                }
            }
        }
        *earlier = file.filter(|_| profiling.keeps_statistics).map(|file| (file, profile.continued()));
        let bytes = profile.bytes_in_memory();
        context.emit(profile, bytes)?;
        Ok(verdicts.counts)
    };
    let new_worker = || {
        let mut earlier = None;
        move |chunk: &Chunk, context: &mut WorkerContext<Profile>| work(chunk, context, &mut earlier)
    };
    drive(sources, reading, on_progress, new_worker, sink)
}
