//! How fast a deleted head is padded, what that takes of the target's disk, and how late it makes a live stream.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{fs, io, thread};

use anyhow::{Result, ensure};
use tain_rig::{Cluster, unique, wait_for_eq};

use super::gaps::follow;
use super::{Options, SAME};
use crate::contender::{Contender, Job};
use crate::report::{self, Column, mebibytes};
use crate::steady::{SteadyStream, now_millis};

const STEADY_PARTITIONS: usize = 6;
const INTERVAL: Duration = Duration::from_millis(2);

const PADDING: [Column; 4] =
    [("Million offsets a second", 1), ("Bytes an offset", 2), ("Most disk, MiB", 1), ("Tain's cores", 2)];
const DELAYS: [Column; 3] = [("Median, ms", 1), ("99th percentile, ms", 1), ("Longest, ms", 1)];

/// The segments of one partition, as they come and go.
#[derive(Default)]
struct DiskUse {
    /// The most that each has held.
    sizes: HashMap<PathBuf, u64>,
    most_at_once: u64,
}

pub fn run([source, target]: &[Cluster; 2], topic: &str, options: &Options) -> Result<()> {
    eprintln!("Padding a head");
    let (steady, head) = (unique("steady"), source.start_offsets(topic)[0]);
    let topics = format!("{steady},{topic}");
    let job = Job { for_tain: &*SAME, ..Job::new(source, target, &topics, STEADY_PARTITIONS) };
    let (copy, stream) = (job.flow.remote(topic), SteadyStream::new(&job, &steady, 1, INTERVAL)?);
    let (directory, mut disk) = (target.log_dir(0).join(format!("{copy}-0")), DiskUse::default());
    let engine = Contender::Tain.start(&job)?;
    stream.await_copy()?;

    let (beside, alone, rate, cpu) = stream.write_during(|| {
        let (from, before) = (now_millis(), engine.usage().cpu);
        let rate = follow(target, &copy, 1, head + 1, Duration::MAX, || Ok(disk.look(&directory)?))?;
        let (beside, cpu) = (from..now_millis(), engine.usage().cpu - before);
        thread::sleep(Duration::from_secs(options.seconds));
        Ok((beside.clone(), beside.end..now_millis(), rate, cpu))
    })?;
    wait_for_eq("the padding to be deleted", [head], || target.start_offsets(&copy));
    ensure!(target.read(&copy) == source.read(topic), "{copy} does not have its record at offset {head}");

    let cores = cpu.as_secs_f64() * 1000.0 / (beside.end - beside.start) as f64;
    let figures =
        [rate / 1e6, disk.sizes.values().sum::<u64>() as f64 / head as f64, mebibytes(disk.most_at_once), cores];
    println!("\n{}\n", report::table("Head", PADDING, [(head.to_string(), figures)]));
    let percentiles = |span| stream.delays(span).map(|delays| [0.5, 0.99, 1.0].map(|share| delays.percentile(share)));
    let (alone, beside) = (percentiles(alone)?, percentiles(beside)?);
    let rows =
        [("alone", alone), ("beside the padding", beside), ("ratio", [0, 1, 2].map(|at| beside[at] / alone[at]))];
    println!("{}\n", report::table("A live stream", DELAYS, rows.map(|(name, row)| (name.to_owned(), row))));
    Ok(())
}

impl DiskUse {
    fn look(&mut self, directory: &Path) -> io::Result<()> {
        let mut total = 0;
        for entry in fs::read_dir(directory)? {
            let path = entry?.path();
            if path.extension().is_none_or(|extension| extension != "log") {
                continue;
            }
            let size = match path.metadata() {
                Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                metadata => metadata?.len(),
            };
            total += size;
            self.sizes.insert(path, size);
        }
        self.most_at_once = self.most_at_once.max(total);
        Ok(())
    }
}
