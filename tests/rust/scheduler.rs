//! The threads of a run keep the order, overlap slow sources, and stay within their budget.
//!
//! Nothing is timed: a source waits until others have got somewhere, and gives up if they never do.

use std::io::{self, Cursor, Read};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use cdm_jsonl::engine::{EntitySpec, InputOptions, Job, Options, WriteOptions};
use cdm_jsonl::input::{Content, Fetch, Source};
use cdm_jsonl::output::{Payload, Sink, TableChunk};
use cdm_jsonl::schema::LayoutOptions;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use serde_json::json;

use crate::line_to_row::schema;

const LINE_BYTES: usize = 1 << 16;

#[derive(Default)]
struct Counter(Mutex<usize>, Condvar);

impl Counter {
    fn add(&self) {
        *self.0.lock().unwrap() += 1;
        self.1.notify_all();
    }

    fn wait_for(&self, wanted: usize) -> io::Result<()> {
        let waited =
            self.1.wait_timeout_while(self.0.lock().unwrap(), Duration::from_secs(120), |count| *count < wanted);
        if waited.unwrap().1.timed_out() { Err(io::Error::other("the others were held up")) } else { Ok(()) }
    }
}

/// Lines with these ids and a long text, made as they are read.
struct Lines<F> {
    ids: std::ops::Range<usize>,
    current: Cursor<Vec<u8>>,
    before_line: F,
}

impl<F: FnMut(usize) -> io::Result<()>> Read for Lines<F> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.current.position() == self.current.get_ref().len() as u64
            && let Some(id) = self.ids.next()
        {
            (self.before_line)(id)?;
            self.current = Cursor::new(format!("{{\"id\":{id},\"text\":\"{id}{}\"}}\n", "x".repeat(LINE_BYTES)).into());
        }
        self.current.read(buffer)
    }
}

fn lines(
    ids: std::ops::Range<usize>,
    before_line: impl Fn(usize) -> io::Result<()> + Clone + Send + Sync + 'static,
) -> Source {
    let name = format!("{ids:?}");
    let open = move || -> io::Result<Box<dyn Read + Send>> {
        Ok(Box::new(Lines { ids: ids.clone(), current: Cursor::default(), before_line: before_line.clone() }))
    };
    Source::new(name, 0, Content::Stream(Arc::new(open), None))
}

fn job(threads: usize, chunk_bytes: usize) -> Job {
    let schema = schema(&json!({"properties": {"id": {"type": "integer"}, "text": {"type": "string"}}}));
    let tables = [("t".to_owned(), Arc::new(schema.layout(&LayoutOptions::default()).unwrap()))];
    let input = InputOptions { chunk_bytes: Some(chunk_bytes), threads: Some(threads), ..Default::default() };
    let entity =
        EntitySpec { name: "t".into(), schema, unique_key: Vec::new(), transform: None, columns: None, check: None };
    Job::new(vec![entity], &tables, &Options { input, ..Default::default() }, &Default::default(), None).unwrap()
}

/// Passes each id to a function.
struct EachId<F>(F);

impl<F: FnMut(usize)> Sink<Vec<TableChunk>> for EachId<F> {
    fn write(&mut self, table_chunks: Vec<TableChunk>) -> cdm_jsonl::Result<()> {
        for table_chunk in table_chunks {
            let (Payload::Batches(batches), "t") = (table_chunk.payload, table_chunk.table.name.as_str()) else {
                panic!("a file failed");
            };
            let ids = batches.iter().flat_map(|batch| batch.column(0).as_primitive::<Int64Type>().values());
            ids.for_each(|id| self.0(*id as usize));
        }
        Ok(())
    }
}

#[test]
fn a_later_file_is_written_to_its_end_while_the_first_stalls() {
    // The second file's output is twice the budget of two threads.
    let ended = Arc::new(Counter::default());
    let waiting = ended.clone();
    let first = lines(0..10, move |_| waiting.wait_for(1));
    let second = lines(10..1100, move |id| {
        if id == 1099 {
            ended.add();
        }
        Ok(())
    });
    let folder = tempfile::tempdir().unwrap();
    let (directory, codec) = (folder.path(), "none".parse().unwrap());
    let options = WriteOptions { directory, codec, max_part_bytes: u64::MAX, always: &[], dataset: None };

    let (_, parts) = job(2, 4 << 20).write(&[first, second], options, &mut |_| Ok(())).unwrap();

    assert_eq!((parts.len(), std::fs::read_dir(directory).unwrap().count()), (1, 1));
    let reader = ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(&parts[0].path).unwrap()).unwrap();
    let ids = |batch: arrow_array::RecordBatch| batch.column(0).as_primitive::<Int64Type>().values().to_vec();
    assert!(reader.build().unwrap().flat_map(|batch| ids(batch.unwrap())).eq(0..1100));
}

#[test]
fn eight_threads_fetch_eight_ranges_of_one_file_at_once() {
    let bytes: Vec<u8> = (0..40_000).flat_map(|id| format!("{{\"id\":{id}}}\n").into_bytes()).collect();
    let (size, begun) = (bytes.len() as u64, Counter::default());
    let fetch: Fetch = Arc::new(move |start, length| {
        let is_range = length > 16 << 10; // and not the look at its start
        if is_range {
            begun.add();
            begun.wait_for(8)?;
        }
        Ok(bytes[start as usize..][..length].to_vec())
    });
    let ranges = Arc::new(move || Ok(Some((fetch.clone(), size))));
    let content = Content::Stream(Arc::new(|| Err(io::Error::other("read as a stream"))), Some(ranges));
    let source = Source { size: Some(size), ..Source::new("a".into(), 0, content) };
    let mut ids = Vec::new();

    job(8, 1000).read(&[source], true, false, &mut |_| Ok(()), &mut EachId(|id| ids.push(id))).unwrap();

    assert!(ids.into_iter().eq(0..40_000));
}

#[test]
fn workers_run_a_bounded_distance_ahead_of_a_slow_sink() {
    let read = Arc::new(AtomicUsize::new(0));
    let source = |file: usize| {
        let read = read.clone();
        lines(file * 1000..(file + 1) * 1000, move |_| {
            read.fetch_add(1, Ordering::Relaxed);
            Ok(())
        })
    };
    let (mut next, mut furthest) = (0, 0);
    let mut sink = EachId(|id| {
        if id % 500 == 0 {
            std::thread::sleep(Duration::from_millis(300));
        }
        assert_eq!(id, next);
        next += 1;
        furthest = furthest.max(read.load(Ordering::Relaxed) - id);
    });

    job(2, 1 << 20).read(&[source(0), source(1), source(2)], true, false, &mut |_| Ok(()), &mut sink).unwrap();

    assert_eq!(next, 3000);
    assert!(furthest * LINE_BYTES < 80 << 20, "{furthest} lines ahead");
}
