//! Rules for a value that several settings share.

pub use tain_mirror::flow::check_topic_name as topic_name;

pub fn positive_or_default(text: &str) -> Result<(), String> {
    match text.parse::<i32>() {
        Ok(-1 | 1..) => Ok(()),
        _ => Err("Value must be positive, or -1 for the broker's default".to_owned()),
    }
}

pub fn suits_a_topic(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}
