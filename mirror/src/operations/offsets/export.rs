//! The CSV of `kafka-consumer-groups.sh --export`, also as a spreadsheet saves it.

use std::collections::BTreeSet;

use csv::{ReaderBuilder, StringRecord, Trim, Writer};
use tain_kafka::TopicPartition;

use super::file::Entry;
use crate::flow::check_topic_name;

const SEPARATORS: [char; 3] = [',', ';', '\t'];

/// Which cell of a row holds what.
struct Columns {
    count: usize,
    group: Option<usize>,
    /// The topic's, the partition's and the offset's.
    position: [usize; 3],
}

pub(super) fn read(text: &str) -> Result<Vec<Entry>, String> {
    // The reader counts only these as lines.
    let text = text.replace("\r\n", "\n").replace('\r', "\n") + "\n";
    // A group's name may hold any of them, and the cells after it none.
    let first_row = text.lines().map(str::trim).find(|line| !line.is_empty()).unwrap_or_default();
    let separator = first_row.chars().rfind(|it| SEPARATORS.contains(it)).map_or(b',', |it| it as u8);
    let mut reader = ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .trim(Trim::All)
        .delimiter(separator)
        .from_reader(text.as_bytes());
    let (mut entries, mut seen, mut known, mut row) = (Vec::new(), BTreeSet::new(), None, StringRecord::new());
    while reader.read_record(&mut row).map_err(|error| error.to_string())? {
        let breaks = row.as_slice().matches('\n').count() as u64;
        let at_line = |fault| format!("line {}: {fault}", reader.position().line().saturating_sub(breaks + 1));
        let mut cells = Vec::from_iter(&row);
        while cells.pop_if(|cell| cell.is_empty()).is_some() {}
        if cells.is_empty() {
            continue;
        }
        if breaks > 0 {
            return Err(at_line("a quote is not closed in this line".into()));
        }
        let columns = match (&known, Columns::by_titles(&cells)) {
            (Some(columns), _) => columns,
            (None, None) => known.insert(Columns::by_count(cells.len()).map_err(at_line)?),
            (None, titled) => {
                known = titled;
                continue;
            }
        };
        let entry = columns.entry(&cells).map_err(at_line)?;
        if !seen.insert((entry.group.clone(), entry.partition.clone())) {
            return Err(at_line(format!("{} is there twice", entry.partition)));
        }
        entries.push(entry);
    }
    Ok(entries)
}

/// As `kafka-consumer-groups.sh --from-file` reads it.
pub(super) fn write(entries: &[Entry]) -> Result<String, String> {
    let mut writer = Writer::from_writer(Vec::new());
    for Entry { group, partition: TopicPartition { topic, partition }, offset } in entries {
        let position = [topic.to_string(), partition.to_string(), offset.to_string()];
        writer.write_record(group.iter().chain(&position)).map_err(|error| error.to_string())?;
    }
    String::from_utf8(writer.into_inner().map_err(|error| error.to_string())?).map_err(|error| error.to_string())
}

impl Columns {
    fn by_titles(titles: &[&str]) -> Option<Self> {
        let find = |wanted| titles.iter().position(|title| title.trim_matches('"').eq_ignore_ascii_case(wanted));
        let position = [find("topic")?, find("partition")?, find("offset")?];
        // Whatever it is called, the first of four columns is the group's.
        let group = find("group").or((titles.len() == 4 && !position.contains(&0)).then_some(0));
        Some(Self { count: titles.len(), group, position })
    }

    fn by_count(count: usize) -> Result<Self, String> {
        match count {
            3 | 4 => Ok(Self { count, group: (count == 4).then_some(0), position: [count - 3, count - 2, count - 1] }),
            _ => Err("it is not topic,partition,offset or group,topic,partition,offset, nor Spark's JSON".into()),
        }
    }

    fn entry(&self, cells: &[&str]) -> Result<Entry, String> {
        if cells.len() > self.count || self.position.iter().chain(&self.group).any(|column| *column >= cells.len()) {
            return Err(format!("it has other columns than the first row: {}, not {}", cells.len(), self.count));
        }
        // A quote that follows a space is left in its cell.
        let [topic, partition, offset] = self.position.map(|column| cells[column].trim_matches('"'));
        check_topic_name(topic).map_err(|rule| format!("{topic:?} is no topic: {rule}"))?;
        Ok(Entry {
            group: self.group.map(|column| cells[column].to_owned()),
            partition: TopicPartition::new(topic, whole("partition", partition)?),
            offset: whole("offset", offset)?,
        })
    }
}

/// A spreadsheet's 1.5E+9 has lost digits, so nothing but digits will do.
fn whole<N: std::str::FromStr + Default + Ord>(what: &str, cell: &str) -> Result<N, String> {
    let number = cell.parse().ok().filter(|number| *number >= N::default());
    number
        .ok_or_else(|| format!("the {what} '{}' is not a whole number from 0 on, in plain digits", cell.escape_debug()))
}
