//! Rules for a value that several settings share.

pub fn positive_or_default(text: &str) -> Result<(), String> {
    match text.parse::<i32>() {
        Ok(-1 | 1..) => Ok(()),
        _ => Err("Value must be positive, or -1 for the broker's default".to_owned()),
    }
}

pub fn topic_name(name: &str) -> Result<(), String> {
    let legal = name.bytes().all(suits_a_topic);
    if legal && (1..=249).contains(&name.len()) && ![".", ".."].contains(&name) {
        return Ok(());
    }
    Err("a topic's name is 1 to 249 letters, digits, dots, hyphens and underscores".to_owned())
}

pub fn suits_a_topic(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-".contains(&byte)
}
