//! Recognises the properties that Event Hubs hands to a Kafka client in AMQP's own encoding.

/// Whether this is exactly one AMQP value. Text never counts, so booleans (`A`, `B`) are missed.
pub fn is_encoded(value: &[u8]) -> bool {
    let is_text = str::from_utf8(value).is_ok_and(|text| !text.contains(char::is_control));
    let is_whole = match value {
        [0xa0 | 0xa1 | 0xa3, length, rest @ ..] => usize::from(*length) == rest.len(),
        [0xb0 | 0xb1 | 0xb3, a, b, c, d, rest @ ..] => {
            u32::from_be_bytes([*a, *b, *c, *d]) as usize == rest.len()
        }
        // A number, a time or a UUID, whose first byte gives its width.
        [0x50..=0x56, _] | [0x60 | 0x61, _, _] => true,
        [0x70..=0x74, rest @ ..] => rest.len() == 4,
        [0x80..=0x84, rest @ ..] => rest.len() == 8,
        [0x94 | 0x98, rest @ ..] => rest.len() == 16,
        _ => false,
    };
    is_whole && !is_text
}

#[cfg(test)]
mod tests {
    use super::is_encoded;

    #[test]
    fn amqp_values_are_told_from_what_kafka_producers_write() {
        for value in [
            &b"\xa1\x05hello"[..],
            b"\xa1\x00",
            b"\x54\x07",
            b"\x71\0\0\x01\0",
            b"\x83\0\0\x01\x9b\0\0\0\0",
        ] {
            assert!(is_encoded(value), "{value:?}");
        }
        for value in [&b"hello"[..], b"", b"US", b"queue", b"\xa1\x06hello", b"\0\0\0\x03"] {
            assert!(!is_encoded(value), "{value:?}");
        }
    }
}
