//! The two kinds of offsets file: Spark's JSON, and the CSV of `kafka-consumer-groups.sh`.

use tain_kafka::TopicPartition;

use super::{export, spark};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct OffsetsFile {
    is_json: bool,
    pub entries: Vec<Entry>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Entry {
    /// In an export of several groups.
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
            _ if is_json => spark::read(text)?,
            _ => export::read(text)?,
        };
        if entries.is_empty() { Err("it holds no offset".into()) } else { Ok(Self { is_json, entries }) }
    }

    /// In the form in which it was read.
    pub fn text(&self) -> Result<String, String> {
        if self.is_json { Ok(spark::write(&self.entries)) } else { export::write(&self.entries) }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn files_are_written_in_the_form_in_which_they_were_read() {
        let again = |text| OffsetsFile::parse(text).and_then(|file| file.text());
        assert_eq!(again(" {\"t\": {\"1\": -2, \"0\": 23}}\r\n"), Ok("{\"t\":{\"0\":23,\"1\":-2}}\n".into()));
        assert_eq!(again("Topic, Partition, Offset\r\n\"t\", 0 ,23\r\n,,\r\n\r\nu,1,0"), Ok("t,0,23\nu,1,0\n".into()));
        assert_eq!(again("\"a,b\",t,0,23\ng,t,0,5\n"), Ok("\"a,b\",t,0,23\ng,t,0,5\n".into()));
    }

    #[test]
    fn a_spreadsheet_may_change_the_line_ends_the_separator_the_quotes_and_the_columns() {
        for text in [
            "group,topic,partition,offset\ra;b,t,0,23\rg,t,1,5\r",
            "\n\"a;b\";t;0;23\r\ng;t;1;5",
            "a;b\tt\t0\t23\t\ng\tt\t1\t5\t\n",
            "\"a;b\",\"t\",\"0\",\"23\",\n\"g\",\"t\",\"1\",\"5\",\n",
            "Offset,Group,Partition,Topic,Note\n23,a;b,0,t,late\n5,g,1,t,\n",
        ] {
            assert_eq!(
                OffsetsFile::parse(text).and_then(|it| it.text()),
                Ok("a;b,t,0,23\ng,t,1,5\n".into()),
                "{text:?}"
            );
        }
    }

    #[test]
    fn a_malformed_file_gets_its_line_and_its_cause() {
        for (text, fault) in [
            ("\r\nt 0 1", "line 2: it is not topic,partition,offset"),
            ("t,0,1\r\rt;1;2", "line 3: it has other columns"),
            ("g,t,0,1\ng,t,1,1,234", "line 2: it has other columns than the first row: 5, not 4"),
            ("g,t,0,1\n\"g,t,1,1\ng,t,2,1\n\"h\",t,0,1", "line 2: a quote is not closed"),
            ("caf\u{e9},0,1", "line 1: \"caf\u{e9}\" is no topic"),
            ("t,4294967295,1", "line 1: the partition '4294967295' is not"),
            ("{\"t\":{\"0\":1},\"t\":{\"0\":2}}", "t-0 is there twice"),
            ("{\"t\":{\"-1\":1}}", "t has the partition -1"),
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
                prop_assert_eq!(OffsetsFile::parse(&file.text().unwrap()), Ok(file));
            }
        }
    }
}
