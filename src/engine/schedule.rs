//! The threads of a run.
//!
//! Sources are grouped into lanes, each read by one worker at a time. A worker reads a chunk from
//! the earliest free lane, lets go of the lane, and works on the chunk. The calling thread puts the
//! results back in input order, and runs the user's functions, also in input order.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender, channel};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use super::tally::Tally;
use crate::error::{Error, Result};
use crate::input::{Chunk, Content, Extent, ReadOptions, Reader, Signals, Source};
use crate::output::{Gathered, Sink};

pub const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The validator recurses once for each level of a record and of its schema.
const STACK_BYTES: usize = 16 << 20;

#[derive(Clone, Copy, Default)]
pub struct Progress {
    pub bytes: u64,
    pub rejected: u64,
}

/// The embedding program. It is polled on the calling thread, and stops the run by returning an error.
pub type Host<'h> = &'h mut (dyn FnMut(Progress) -> Result<()> + Send);

/// A chunk's place in the input: its lane, then its number there.
#[derive(Clone, Copy)]
struct Ticket {
    place: (usize, usize),
    ends_lane: bool,
}

/// Hands items on in input order, whatever order they come in.
struct InOrder<T> {
    next: (usize, usize),
    waiting: BTreeMap<(usize, usize), (bool, T)>,
}

impl<T> InOrder<T> {
    fn new() -> Self {
        Self { next: (0, 0), waiting: BTreeMap::new() }
    }

    fn push(&mut self, ticket: Ticket, item: T) {
        self.waiting.insert(ticket.place, (ticket.ends_lane, item));
    }

    fn pop(&mut self) -> Option<T> {
        let (ends_lane, item) = self.waiting.remove(&self.next)?;
        self.next = if ends_lane { (self.next.0 + 1, 0) } else { (self.next.0, self.next.1 + 1) };
        Some(item)
    }
}

type Errand<'e> = Box<dyn FnOnce() -> Result<()> + Send + 'e>;

enum Message<'e, W> {
    /// Every chunk sends one, so that the next chunk's errand knows when its turn has come.
    Errand(Ticket, Option<Errand<'e>>),
    Done(Ticket, Extent, Box<Tally>, W),
    Failed(Error),
}

/// A worker's link to the rest of the run while it has one chunk.
pub struct Turn<'t, 'e> {
    pub signals: &'t Signals,
    send: Option<&'t dyn Fn(Option<Errand<'e>>)>,
}

impl<'e> Turn<'_, 'e> {
    /// Runs `errand` on the calling thread, after those of all earlier chunks. At most once a chunk.
    pub fn on_calling_thread<R: Send + 'e>(&mut self, errand: impl FnOnce() -> Result<R> + Send + 'e) -> Result<R> {
        let (reply, answer) = channel();
        let send = self.send.take().ok_or_else(|| Error::Internal("a chunk took two turns".into()))?;
        send(Some(Box::new(move || errand().map(|value| drop(reply.send(value))))));
        answer.recv().map_err(|_| Error::Cancelled)
    }
}

struct Lane<'s> {
    /// None while a worker is reading, and once the lane has ended.
    reader: Option<Reader<'s>>,
    number: usize,
    chunks: usize,
    has_ended: bool,
    /// Chunks taken but not yet through the sink.
    in_flight: usize,
}

struct Lanes<'s> {
    open: VecDeque<Lane<'s>>,
    opened: usize,
}

struct Board<'s> {
    sources: &'s [Source],
    plan: Vec<(Range<usize>, ReadOptions)>,
    signals: &'s Signals,
    max_in_flight: usize,
    lanes: Mutex<Lanes<'s>>,
    changed: Condvar,
}

impl<'s> Board<'s> {
    fn lanes(&self) -> MutexGuard<'_, Lanes<'s>> {
        self.lanes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Waits for a lane to read from. None when there is no more to read.
    fn take(&self) -> Option<(Reader<'s>, (usize, usize))> {
        let mut lanes = self.lanes();
        while self.signals.check().is_ok() {
            let total: usize = lanes.open.iter().map(|lane| lane.in_flight).sum();
            let first = lanes.open.iter().position(|lane| !lane.has_ended);
            // The earliest lane is not held up by later ones, which cannot finish before it does.
            let first_may_go = |at: usize| {
                lanes.open.iter().take(at + 1).map(|lane| lane.in_flight).sum::<usize>() < self.max_in_flight
            };
            let free = lanes.open.iter().position(|lane| lane.reader.is_some());
            match (free, self.plan.get(lanes.opened)) {
                (Some(at), _) if total < self.max_in_flight || (free == first && first_may_go(at)) => {
                    let lane = &mut lanes.open[at];
                    (lane.chunks, lane.in_flight) = (lane.chunks + 1, lane.in_flight + 1);
                    return lane.reader.take().map(|reader| (reader, (lane.number, lane.chunks - 1)));
                }
                (None, Some((files, options))) if total < self.max_in_flight => {
                    let reader = Some(Reader::new(self.sources, files.clone(), *options, self.signals));
                    let number = lanes.opened;
                    lanes.open.push_back(Lane { reader, number, chunks: 0, has_ended: false, in_flight: 0 });
                    lanes.opened += 1;
                }
                (None, None) if first.is_none() => break,
                _ => lanes = self.changed.wait(lanes).unwrap_or_else(PoisonError::into_inner),
            }
        }
        None
    }

    fn update(&self, number: usize, change: impl FnOnce(&mut Lane<'s>)) {
        let mut lanes = self.lanes();
        lanes.open.iter_mut().find(|lane| lane.number == number).map(change);
        lanes.open.retain(|lane| !lane.has_ended || lane.in_flight > 0);
        self.changed.notify_all();
    }
}

/// Stops the workers however the calling thread leaves.
struct StopOnDrop<'b, 's>(&'b Board<'s>);

impl Drop for StopOnDrop<'_, '_> {
    fn drop(&mut self) {
        let _lanes = self.0.lanes();
        self.0.signals.cancel();
        self.0.changed.notify_all();
    }
}

/// Gives a large file a lane of its own, and puts small ones together until they fill a chunk.
fn plan_lanes(sources: &[Source], options: ReadOptions) -> Vec<(Range<usize>, ReadOptions)> {
    const USUAL_COMPRESSION: u64 = 5;
    let mut lanes: Vec<(Range<usize>, ReadOptions)> = Vec::new();
    let mut room = 0;
    for (index, source) in sources.iter().enumerate() {
        let is_compressed = [".gz", ".zst", ".bz2", ".xz"].iter().any(|suffix| source.name.ends_with(suffix));
        let size = source.expected_size().filter(|_| !matches!(source.content, Content::Rows(_)));
        let size = size.map_or(usize::MAX, |size| (size * if is_compressed { USUAL_COMPRESSION } else { 1 }) as usize);
        let is_small = size < options.chunk_bytes;
        match lanes.last_mut() {
            Some((files, _)) if is_small && room > 0 && sources[files.start].entity == source.entity => files.end += 1,
            _ => {
                // An even number of equal chunks leaves no scrap for one thread to finish alone. It must
                // not depend on the number of threads, since a batch transform can see the cuts.
                let pairs = (size / options.chunk_bytes / 2).max(1);
                let is_known = !is_small && size < usize::MAX && !is_compressed;
                let chunk_bytes = if is_known { size / (2 * pairs) + 1 } else { options.chunk_bytes };
                lanes.push((index..index + 1, ReadOptions { chunk_bytes, ..options }));
                room = options.chunk_bytes;
            }
        }
        room = room.saturating_sub(size);
    }
    lanes
}

/// Passes every chunk of `sources` through a worker, and its work to `sink` in input order.
pub fn drive<'e, W, F>(
    sources: &[Source],
    (options, threads): (ReadOptions, usize),
    host: Host,
    make_worker: impl Fn() -> F + Sync,
    sink: &mut dyn Sink<W>,
) -> Result<Tally>
where
    W: Send,
    F: FnMut(&Chunk, &mut Turn<'_, 'e>) -> Result<(Tally, W)>,
{
    let signals = Signals::default();
    let lanes = Mutex::new(Lanes { open: VecDeque::new(), opened: 0 });
    let plan = plan_lanes(sources, options);
    let board = Board { sources, plan, signals: &signals, max_in_flight: 2 * threads, lanes, changed: Condvar::new() };
    std::thread::scope(|scope| {
        let _stop = StopOnDrop(&board);
        let (sender, messages) = channel();
        for _ in 0..threads {
            let (sender, board, make_worker) = (sender.clone(), &board, &make_worker);
            std::thread::Builder::new().name("cdm-jsonl".into()).stack_size(STACK_BYTES).spawn_scoped(
                scope,
                move || {
                    let outcome = catch_unwind(AssertUnwindSafe(|| work(board, &sender, make_worker())));
                    if let Err(error) = outcome.unwrap_or_else(|_| Err(Error::Internal("a worker panicked".into()))) {
                        let _ = sender.send(Message::Failed(error));
                    }
                },
            )?;
        }
        drop(sender);
        gather(&board, messages, host, sink)
    })
}

fn work<'e, W>(
    board: &Board,
    sender: &Sender<Message<'e, W>>,
    mut worker: impl FnMut(&Chunk, &mut Turn<'_, 'e>) -> Result<(Tally, W)>,
) -> Result<()> {
    let mut chunk = Chunk::default();
    while let Some((mut reader, place)) = board.take() {
        reader.fill(&mut chunk)?;
        let ticket = Ticket { place, ends_lane: reader.is_finished() };
        board.update(place.0, |lane| {
            (lane.has_ended, lane.reader) = (ticket.ends_lane, (!ticket.ends_lane).then_some(reader))
        });
        let send = |errand| drop(sender.send(Message::Errand(ticket, errand)));
        let mut turn = Turn { signals: board.signals, send: Some(&send) };
        let (tally, work) = worker(&chunk, &mut turn)?;
        turn.send.inspect(|send| send(None));
        sender.send(Message::Done(ticket, chunk.extent, Box::new(tally), work)).map_err(|_| Error::Cancelled)?;
    }
    Ok(())
}

fn gather<W>(board: &Board, messages: Receiver<Message<W>>, host: Host, sink: &mut dyn Sink<W>) -> Result<Tally> {
    let (mut errands, mut results) = (InOrder::new(), InOrder::new());
    let mut tally = Gathered::<Tally>::default();
    let (mut rejected, mut polled) = (0, Instant::now());
    loop {
        match messages.recv_timeout(POLL_INTERVAL.saturating_sub(polled.elapsed())) {
            Ok(Message::Errand(ticket, errand)) => errands.push(ticket, errand),
            Ok(Message::Done(ticket, extent, counts, work)) => {
                results.push(ticket, (ticket.place.0, extent, counts, work))
            }
            Ok(Message::Failed(error)) => return Err(error),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return Ok(tally.finish()),
        }
        while let Some(errand) = errands.pop() {
            errand.map_or(Ok(()), |errand| errand())?;
        }
        while let Some((lane, extent, counts, work)) = results.pop() {
            rejected += counts.files.iter().map(|file| file.rejected).sum::<u64>();
            deliver(&mut tally, extent, *counts)?;
            deliver(sink, extent, work)?;
            board.update(lane, |lane| lane.in_flight -= 1);
        }
        if polled.elapsed() >= POLL_INTERVAL {
            host(Progress { bytes: board.signals.bytes_read(), rejected })?;
            polled = Instant::now();
        }
    }
}

fn deliver<W>(sink: &mut dyn Sink<W>, extent: Extent, work: W) -> Result<()> {
    match extent {
        Extent::FileStart => sink.begin_file(),
        Extent::FileFailed => sink.discard_file()?,
        _ => {}
    }
    sink.write(work)
}
