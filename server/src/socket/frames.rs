//! Finds where a WebSocket's frames end (RFC 6455, section 5.2), since the edge's own close frame
//! must not land in the middle of one, and tells a client's messages from its pings. Payloads are not looked at.

/// Why the edge closes a socket.
#[derive(Clone, Copy)]
pub enum Close {
    SessionEnded,
    /// The settings have changed, and would refuse its handshake.
    Refused,
    Stopping,
}

impl Close {
    /// The frame for the client.
    pub fn frame(self) -> Vec<u8> {
        const FINAL_CLOSE: u8 = 0x88;
        let (code, reason): (u16, &[u8]) = match self {
            Self::SessionEnded => (1008, b"session ended"),
            Self::Refused => (1008, b"no longer allowed"),
            Self::Stopping => (1001, b"server stopping"),
        };
        [&[FINAL_CLOSE, 2 + reason.len() as u8], &code.to_be_bytes(), reason].concat()
    }
}

/// A position in a stream of frames.
#[derive(Default)]
pub struct Frames {
    /// The part of a frame's header that has passed.
    header: Vec<u8>,
    payload_left: u64,
}

impl Frames {
    /// Moves past these bytes. True if a frame of a message starts among them, and not only pings, pongs or a close.
    pub fn advance(&mut self, mut bytes: &[u8]) -> bool {
        const CONTROL_OPCODES: u8 = 0x08;
        let mut has_message = false;
        loop {
            let skipped = usize::try_from(self.payload_left).map_or(bytes.len(), |left| left.min(bytes.len()));
            self.payload_left -= skipped as u64;
            let Some((byte, rest)) = bytes[skipped..].split_first() else {
                return has_message;
            };
            has_message |= self.header.is_empty() && byte & CONTROL_OPCODES == 0;
            self.header.push(*byte);
            if let Some(length) = length_after(&self.header) {
                self.header.clear();
                self.payload_left = length;
            }
            bytes = rest;
        }
    }

    /// Whether a new frame may start here.
    pub fn is_between_frames(&self) -> bool {
        self.header.is_empty() && self.payload_left == 0
    }
}

/// How many bytes follow a frame's length field, once that field is whole.
fn length_after(header: &[u8]) -> Option<u64> {
    let [_, second, extended @ ..] = header else {
        return None;
    };
    let payload = match second & 0x7f {
        126 => u16::from_be_bytes(extended.try_into().ok()?).into(),
        127 => u64::from_be_bytes(extended.try_into().ok()?),
        short => short.into(),
    };
    Some(payload.saturating_add(if second & 0x80 == 0 { 0 } else { 4 }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_frame_ends_at_its_last_byte_however_it_is_split() {
        let cases: [(&[u8], usize); 5] = [
            (&[0x89, 0], 0),
            (&[0x81, 125], 125),
            (&[0x81, 0x80 | 3], 4 + 3),
            (&[0x82, 126, 1, 0], 256),
            (&[0x02, 127, 0, 0, 0, 0, 0, 1, 0, 1], 65_537),
        ];
        for (header, length) in cases {
            let (frame, mut frames) = ([header, &vec![0x7e; length]].concat(), Frames::default());
            for (index, byte) in frame.iter().enumerate() {
                frames.advance(&[*byte]);
                assert_eq!(frames.is_between_frames(), index + 1 == frame.len(), "{header:?} at {index}");
            }
            frames.advance(&frame.repeat(3));
            assert!(frames.is_between_frames(), "{header:?}");
        }
    }

    #[test]
    fn random_frames_in_random_pieces_show_each_message_once() {
        let mut random = fastrand::Rng::with_seed(23);
        for _ in 0..2000 {
            let (mut stream, mut starts) = (Vec::new(), Vec::new());
            for _ in 0..4 {
                let (opcode, length) = ([0, 1, 2, 8, 9, 10][random.usize(..6)], random.u8(..126));
                starts.extend((opcode < 8).then_some(stream.len()));
                stream.extend([opcode | (random.u8(..) & 0xf0), 0x80 | length]);
                stream.extend((0..4 + length).map(|_| random.u8(..)));
            }
            let (mut frames, size) = (Frames::default(), random.usize(1..200));
            for (index, piece) in stream.chunks(size).enumerate() {
                assert_eq!(frames.advance(piece), starts.iter().any(|start| start / size == index), "{stream:?}");
            }
            assert!(frames.is_between_frames());
        }
    }

    #[test]
    fn the_greatest_length_does_not_overflow() {
        let mut frames = Frames::default();
        frames.advance(&[0xff; 64]);
        assert!(!frames.is_between_frames());
    }
}
