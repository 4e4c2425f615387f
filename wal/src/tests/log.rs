//! The log under every cut and every flipped byte, and through recycling.

use std::sync::Arc;

use crate::log::format::{FIRST_RECORD, RECORD_HEADER_BYTES};
use crate::simulation::{CrashKind, SimulatedDisk};
use crate::{
    Access, Error, FileSystem, Identity, LogGeneration, LogPosition, LogReader, LogWriter,
    NamedFile, Result,
};

const IDENTITY: Identity = Identity { version: 1, features: 0, uuid: [7; 16] };
const GENERATION: LogGeneration = LogGeneration { sequence: 10, salt: 0x0123_4567_89ab_cdef };
const PATH: &str = "/log";

fn open(disk: &SimulatedDisk) -> Arc<NamedFile> {
    Arc::new(NamedFile::open(disk, PATH.into(), Access::Create).unwrap())
}

fn new_log(seed: u64) -> (SimulatedDisk, LogWriter) {
    let disk = SimulatedDisk::new(seed);
    let file = open(&disk);
    LogWriter::format(&file, &IDENTITY).unwrap();
    disk.sync_directory("/".as_ref()).unwrap();
    (disk, LogWriter::new(file, GENERATION).unwrap())
}

fn read(disk: &SimulatedDisk, generation: LogGeneration) -> Result<Vec<Vec<u8>>> {
    let file = open(disk);
    let (mut reader, mut payloads) = (LogReader::new(&file, &IDENTITY, generation)?, Vec::new());
    while let Some(payload) = reader.next_payload()? {
        payloads.push(payload.to_vec());
    }
    assert_eq!(reader.sequence(), generation.sequence + payloads.len() as u64);
    Ok(payloads)
}

/// Six records, of which the last vouches for the first three. Returns where each one ends.
fn create_six_record_log() -> (SimulatedDisk, Vec<Vec<u8>>, Vec<usize>) {
    let (disk, mut log) = new_log(0);
    let payloads: Vec<_> = [5, 0, 64, 700, 1, 23].map(|length| vec![length as u8; length]).into();
    let append = |(payload, synced): (&Vec<u8>, u64)| {
        log.append(payload, GENERATION.sequence + synced).unwrap();
        (FIRST_RECORD + log.bytes_written()) as usize
    };
    let ends = payloads.iter().zip([0, 1, 1, 3, 3, 3]).map(append).collect();
    log.shrink().unwrap();
    (disk, payloads, ends)
}

#[test]
fn truncated_log_yields_complete_records() {
    let (disk, payloads, ends) = create_six_record_log();
    let bytes = disk.read(PATH).unwrap();
    for length in 0..=bytes.len() {
        disk.overwrite(PATH, &bytes[..length]).unwrap();
        match read(&disk, GENERATION) {
            Ok(found) => assert_eq!(found, payloads[..ends.partition_point(|end| *end <= length)]),
            Err(error) => assert!(length < FIRST_RECORD as usize, "{length}: {error}"),
        }
    }
}

#[test]
fn bit_flip_in_confirmed_record_is_an_error() {
    let (disk, payloads, ends) = create_six_record_log();
    let bytes = disk.read(PATH).unwrap();
    for (at, bit) in (0..bytes.len()).flat_map(|at| (0..8).map(move |bit| (at, bit))) {
        let mut damaged = bytes.clone();
        damaged[at] ^= 1 << bit;
        disk.overwrite(PATH, &damaged).unwrap();
        let record = ends.partition_point(|end| *end <= at);
        match read(&disk, GENERATION) {
            Ok(found) => assert!(record >= 3 && found == payloads[..record], "byte {at}"),
            Err(Error::Damaged { offset, .. }) => assert!(record < 3 && offset <= at as u64),
            Err(error) => panic!("byte {at}: {error}"),
        }
    }
}

#[test]
fn recycled_log_ignores_previous_generation() {
    // Even with the same sequence numbers, sizes and first records, the salt tells them apart.
    for sequence in [GENERATION.sequence, GENERATION.sequence + 5] {
        let (disk, mut log) = new_log(0);
        for n in 0..5 {
            log.append(&[n; 40], GENERATION.sequence + u64::from(n)).unwrap();
        }
        let next = LogGeneration { sequence, salt: GENERATION.salt + 1 };
        log.recycle(next);
        assert!(read(&disk, next).unwrap().is_empty());
        for n in 0..2 {
            log.append(&[n; 40], sequence).unwrap();
        }
        assert_eq!(read(&disk, next).unwrap(), [[0; 40], [1; 40]]);
    }
}

#[test]
fn power_loss_preserves_prefix_with_all_synced_records() {
    for seed in 0..500 {
        let ((disk, mut log), mut rng) = (new_log(seed), fastrand::Rng::with_seed(seed));
        let (mut payloads, mut synced) = (Vec::new(), 0);
        for count in 1..rng.usize(2..20) {
            payloads.push(vec![rng.u8(..); rng.usize(..1500)]);
            log.append(&payloads[count - 1], GENERATION.sequence + synced as u64).unwrap();
            if rng.u32(..4) == 0 {
                open(&disk).run(|file| file.sync()).unwrap();
                synced = count;
            }
        }
        drop(log);
        disk.restart(CrashKind::PowerCut);
        let found = read(&disk, GENERATION).unwrap();
        assert!(found.len() >= synced && payloads.starts_with(&found), "seed {seed}");
    }
}

#[test]
fn records_larger_than_read_ahead_round_trip() {
    let (disk, mut log) = new_log(0);
    let payloads =
        [200_001, 700_003, 9].map(|length| (0..length).map(|n| n as u8).collect::<Vec<_>>());
    for payload in &payloads {
        log.append(payload, 0).unwrap();
    }
    assert!(read(&disk, GENERATION).unwrap() == payloads);
}

#[test]
fn reader_rejects_log_of_another_database() {
    let file = open(&new_log(0).0);
    let other = LogReader::new(&file, &Identity { uuid: [8; 16], ..IDENTITY }, GENERATION);
    assert!(matches!(other, Err(Error::Damaged { offset: 0, .. })));
}

#[test]
fn record_encoding_matches_documented_format() {
    let (disk, mut log) = new_log(0);
    log.append(b"abc", 9).and_then(|_| log.append(b"", 11)).and_then(|_| log.shrink()).unwrap();
    let bytes = disk.read(PATH).unwrap();
    assert_eq!(bytes[..32], [&b"cladelog\x01\0\0\0\0\0\0\0"[..], &[7; 16]].concat());
    let (first, second) = bytes[FIRST_RECORD as usize..].split_at(RECORD_HEADER_BYTES + 8);
    let fields = b"\x03\0\0\0\x0b\0\0\0\0\0\0\0\x09\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0abc\0\0\0\0\0";
    let checksum = crc32fast::hash(&[&GENERATION.salt.to_le_bytes()[..], fields].concat());
    assert_eq!(first, [&checksum.to_le_bytes()[..], fields].concat());
    assert_eq!(second[24..28], first[..4]);
}

#[test]
fn reader_follows_segments_across_wraparound() {
    let (disk, mut log) = new_log(0);
    let (mut start, mut generation, mut expected) = (LogPosition::FIRST, GENERATION, Vec::new());
    for round in 0..20 {
        let next_generation =
            LogGeneration { sequence: generation.sequence + expected.len() as u64, ..generation };
        let next_start = log.begin_segment(300);
        let segment = vec![vec![round; 100]; 2];
        segment.iter().try_for_each(|payload| log.append(payload, 0).map(drop)).unwrap();
        expected.extend(segment.clone());

        let file = open(&disk);
        let reader = LogReader::new(&file, &IDENTITY, generation).unwrap();
        let mut reader = reader.with_bounds(start, 0);
        let payloads = std::iter::from_fn(|| reader.next_payload().unwrap().map(<[u8]>::to_vec));
        assert_eq!(Vec::from_iter(payloads), expected, "round {round}");
        assert_eq!(log.has_room(1000), round == 0 || next_start.offset > FIRST_RECORD);

        log.release_previous_segment();
        (start, generation, expected) = (next_start, next_generation, segment);
    }
    assert!(start.offset < FIRST_RECORD + 1000, "the log did not wrap around: {start:?}");
}
