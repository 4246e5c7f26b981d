//! The two kinds of offsets file: Spark's JSON, and the CSV of `kafka-consumer-groups.sh`.

use std::collections::{BTreeMap, BTreeSet};

use tain_kafka::TopicPartition;

use crate::flow::check_topic_name;

/// Spark's words for the latest and the earliest offset.
const SPARK_ENDS: [i64; 2] = [-1, -2];

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct OffsetsFile {
    is_json: bool,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    /// The first column of an export of several groups, as it was written.
    pub group: Option<String>,
    pub partition: TopicPartition,
    pub offset: i64,
}

impl Entry {
    /// Otherwise it means an end of the log, on whichever cluster.
    pub fn is_position(&self) -> bool {
        self.offset >= 0
    }
}

impl OffsetsFile {
    pub fn parse(text: &str) -> Result<Self, String> {
        let is_json = text.trim_start().starts_with('{');
        let entries = match text.split_whitespace().next() {
            Some("v1") => {
                return Err("line 1: this is a whole checkpoint of Spark's; give only its line of offsets".into());
            }
            _ if is_json => spark(text)?,
            _ => csv(text)?,
        };
        if entries.is_empty() { Err("it holds no offset".into()) } else { Ok(Self { is_json, entries }) }
    }

    /// In the form in which it was read.
    pub fn text(&self) -> String {
        let mut topics = BTreeMap::<_, BTreeMap<_, _>>::new();
        let mut lines = String::new();
        for Entry { group, partition: TopicPartition { topic, partition }, offset } in &self.entries {
            topics.entry(topic).or_default().insert(partition, offset);
            lines += &format!(
                "{}{topic},{partition},{offset}\n",
                group.as_ref().map(|it| format!("{it},")).unwrap_or_default()
            );
        }
        if self.is_json { format!("{}\n", serde_json::json!(topics)) } else { lines }
    }
}

fn spark(text: &str) -> Result<Vec<Entry>, String> {
    let topics: BTreeMap<String, BTreeMap<u32, i64>> = serde_json::from_str(text)
        .map_err(|error| format!(r#"{error}; Spark's offsets look like {{"orders":{{"0":23}}}}"#))?;
    let mut entries = Vec::new();
    for (topic, partition, offset) in
        topics.iter().flat_map(|(topic, all)| all.iter().map(move |it| (topic, *it.0, *it.1)))
    {
        check_topic_name(topic)?;
        let partition = TopicPartition::new(&**topic, partition.cast_signed());
        if offset < 0 && !SPARK_ENDS.contains(&offset) {
            return Err(format!("{partition} has the offset {offset}"));
        }
        entries.push(Entry { group: None, partition, offset });
    }
    Ok(entries)
}

fn csv(text: &str) -> Result<Vec<Entry>, String> {
    let (mut entries, mut seen) = (Vec::<Entry>::new(), BTreeSet::new());
    for (number, line) in
        (1..).zip(text.lines()).filter(|(_, line)| line.contains(|it: char| it != ',' && !it.is_whitespace()))
    {
        if entries.is_empty() && line.to_ascii_lowercase().replace([' ', '"'], "").ends_with("topic,partition,offset") {
            continue;
        }
        let entry = row(line).and_then(|entry| match entries.first() {
            Some(first) if first.group.is_some() != entry.group.is_some() => {
                Err("it has other columns than the first row".into())
            }
            _ if !seen.insert((entry.group.clone(), entry.partition.clone())) => {
                Err(format!("{} is there twice", entry.partition))
            }
            _ => Ok(entry),
        });
        entries.push(entry.map_err(|fault| format!("line {number}: {fault}"))?);
    }
    Ok(entries)
}

/// From the right, since only a group's name can hold a comma.
fn row(line: &str) -> Result<Entry, String> {
    let mut fields = line.rsplitn(4, ',').map(str::trim);
    let [Some(offset), Some(partition), Some(topic)] = [(); 3].map(|()| fields.next().map(|it| it.trim_matches('"')))
    else {
        return Err("it is not topic,partition,offset or group,topic,partition,offset".into());
    };
    check_topic_name(topic)?;
    let partition =
        partition.parse::<u32>().map_err(|_| format!("the partition '{partition}' is not a whole number"))?;
    let offset = offset
        .parse()
        .ok()
        .filter(|it| *it >= 0)
        .ok_or(format!("the offset '{offset}' is not a whole number from 0 on"))?;
    Ok(Entry {
        group: fields.next().map(str::to_owned),
        partition: TopicPartition::new(topic, partition.cast_signed()),
        offset,
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn files_are_written_in_the_form_in_which_they_were_read() {
        let again = |text| OffsetsFile::parse(text).map(|file| file.text());
        assert_eq!(again(" {\"t\": {\"1\": -2, \"0\": 23}}\r\n"), Ok("{\"t\":{\"0\":23,\"1\":-2}}\n".into()));
        assert_eq!(again("Topic, Partition, Offset\r\n\"t\", 0 ,23\r\n,,\r\n\r\nu,1,0"), Ok("t,0,23\nu,1,0\n".into()));
        assert_eq!(again("\"a,b\",t,0,23\ng,t,0,5\n"), Ok("\"a,b\",t,0,23\ng,t,0,5\n".into()));
    }

    #[test]
    fn a_malformed_file_gets_its_line_and_its_cause() {
        for (text, fault) in [
            ("t,0,1\n\nt;1;2", "line 3: it is not topic,partition,offset"),
            ("t,0,1.5E+9", "line 1: the offset '1.5E+9' is not"),
            ("t,0,-1", "line 1: the offset '-1' is not"),
            ("t,0,1\nt,0,2", "line 2: t-0 is there twice"),
            ("t,0,1\nt,1,2,345", "line 2: it has other columns"),
            ("{\"t\":\n{\"0\":\"x\"}}", "at line 2"),
            ("{\"t\":{\"0\":-3}}", "t-0 has the offset -3"),
            ("v1\n{}\n{\"t\":{\"0\":1}}", "a whole checkpoint"),
            (" \n", "it holds no offset"),
        ] {
            let found = OffsetsFile::parse(text).unwrap_err();
            assert!(found.contains(fault), "{text:?}: {found}");
        }
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn whatever_is_read_is_read_the_same_once_written(text in r#"([gt"]{0,2},){1,2}[0-9 ]{1,2},[0-9-]{1,3}(\r?\n[tu],[01],[0-9]){0,3}|\{"[tu]":\{"[0-9]":-?[0-9]\}\}"#) {
            if let Ok(file) = OffsetsFile::parse(&text) {
                prop_assert_eq!(OffsetsFile::parse(&file.text()), Ok(file));
            }
        }
    }
}
