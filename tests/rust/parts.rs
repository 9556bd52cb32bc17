//! Taking a failed file back across part boundaries, which in real runs are 128 MiB apart.

use std::fs::{self, File};
use std::io::Write;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use cdm_jsonl::engine::{EntitySpec, InputOptions, Job, Options, WriteOptions};
use cdm_jsonl::input::{Content, LocalFile, Source};
use cdm_jsonl::schema::{LayoutOptions, Schema, SchemaOptions};
use flate2::write::GzEncoder;
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

fn gzipped(ids: std::ops::Range<i64>) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    ids.for_each(|id| writeln!(encoder, r#"{{"id": {id}}}"#).unwrap());
    encoder.finish().unwrap()
}

#[test]
fn a_file_that_fails_late_leaves_no_row_in_any_part() {
    let folder = tempfile::tempdir().unwrap();
    let mut truncated = gzipped(10_000..20_000);
    truncated.pop();
    let sources: Vec<_> = [gzipped(0..3000), truncated, gzipped(3000..6000)]
        .iter()
        .enumerate()
        .map(|(index, bytes)| {
            let path = folder.path().join(index.to_string());
            fs::write(&path, bytes).unwrap();
            Source::new(index.to_string(), 0, Content::Path(LocalFile::new(path, None)))
        })
        .collect();
    let schema =
        Arc::new(Schema::new(r#"{"properties": {"id": {"type": "integer"}}}"#, SchemaOptions::default()).unwrap());
    let tables = [("t".to_owned(), Arc::new(schema.layout(&LayoutOptions::default()).unwrap()))];
    let options = Options {
        input: InputOptions { chunk_bytes: Some(2000), threads: Some(3), ..Default::default() },
        ..Default::default()
    };
    let entity =
        EntitySpec { name: "t".into(), schema, unique_key: Vec::new(), transform: None, columns: None, check: None };
    let job = Job::new(vec![entity], &tables, &options, &Default::default(), None).unwrap();

    for max_part_bytes in [1, 7000, u64::MAX] {
        let out = tempfile::tempdir().unwrap();
        let codec = "snappy".parse().unwrap();
        let options = WriteOptions { directory: out.path(), codec, max_part_bytes, always: &[], dataset: None };
        let (counts, parts) = job.write(&sources, options, &mut |_| Ok(())).unwrap();

        let mut ids = Vec::new();
        for part in parts.iter().filter(|part| part.table.name == "t") {
            let before = ids.len();
            for batch in
                ParquetRecordBatchReaderBuilder::try_new(File::open(&part.path).unwrap()).unwrap().build().unwrap()
            {
                ids.extend_from_slice(batch.unwrap().column(0).as_primitive::<Int64Type>().values());
            }
            assert_eq!((ids.len() - before) as u64, part.rows());
        }
        assert_eq!(ids, (0..6000).collect::<Vec<_>>());
        assert_eq!(fs::read_dir(out.path()).unwrap().count(), parts.len());
        assert_eq!(counts.files.iter().map(|file| file.loaded).collect::<Vec<_>>(), [3000, 0, 3000]);
    }
}
