//! Bounds the memory and time that a jq expression may spend on one record.
//!
//! Every step pays for the size of its results. A step whose result can be far larger than its
//! input pays before it runs.

use std::cell::Cell;
use std::time::{Duration, Instant};

use jaq_core::Exn;
use jaq_json::{Num, Val};

use super::error::Halt;
use crate::payload::limits::MAX_DEPTH;

/// Roughly the bytes that an expression may produce for one record, all its steps together.
const MAX_BYTES: usize = 256 << 20;
/// The time limit, which stops steps that search much and produce little.
const MAX_TIME: Duration = Duration::from_secs(2);
/// A longer wait between two steps counts as this, since the process may have been suspended.
const LONGEST_STEP: Duration = Duration::from_millis(250);

pub const TOO_MUCH_WORK: &str = "the expression does too much work";

pub const COST_OF_A_VALUE: usize = 64;
pub const COST_OF_AN_OBJECT: usize = 256;
/// Shorter JSON takes a few megabytes at most, whatever it holds.
const SHORT_JSON: usize = 64 << 10;

/// What an expression may still spend on the present record.
pub struct Allowance {
    bytes_left: Cell<usize>,
    time_left: Cell<Duration>,
    last_step: Cell<Instant>,
}

pub struct Exhausted;

impl From<Exhausted> for Exn<'_, Val> {
    fn from(Exhausted: Exhausted) -> Self {
        Halt::Exhausted.into()
    }
}

impl Allowance {
    pub fn start() -> Self {
        Self {
            bytes_left: MAX_BYTES.into(),
            time_left: MAX_TIME.into(),
            last_step: Instant::now().into(),
        }
    }

    pub fn pay(&self, bytes: usize) -> Result<(), Exhausted> {
        let now = Instant::now();
        let step = now.duration_since(self.last_step.replace(now)).min(LONGEST_STEP);
        let time_left = self.time_left.get().saturating_sub(step);
        self.time_left.set(time_left);
        let left = self.bytes_left.get().checked_sub(bytes).filter(|_| !time_left.is_zero());
        self.bytes_left.set(left.unwrap_or(0));
        left.map(drop).ok_or(Exhausted)
    }

    pub fn pay_for(&self, value: &Val) -> Result<(), Exhausted> {
        self.pay_by(value, <[u8]>::len)
    }

    /// Pays for `value` as it would be written, with six bytes for each that may need an escape.
    pub fn pay_for_text_of(&self, value: &Val) -> Result<(), Exhausted> {
        self.pay_by(value, |text| {
            text.len() + 5 * text.iter().filter(|byte| !byte.is_ascii_alphanumeric()).count()
        })
    }

    fn pay_by(&self, value: &Val, cost_of_text: fn(&[u8]) -> usize) -> Result<(), Exhausted> {
        let funds = self.bytes_left.get();
        self.pay(left_after(value, funds, 0, cost_of_text).map_or(usize::MAX, |left| funds - left))
    }

    /// Pays for what parsing `json` would build.
    pub fn pay_to_parse(&self, json: &[u8]) -> Result<(), Exhausted> {
        if json.len() <= SHORT_JSON {
            return Ok(());
        }
        let (mut cost, mut digits, mut is_in_text) = (json.len(), 0, false);
        let mut bytes = json.iter();
        while cost <= MAX_BYTES
            && let Some(byte) = bytes.next()
        {
            digits = if byte.is_ascii_digit() && !is_in_text { digits + 1 } else { 0 };
            match byte {
                b'"' => is_in_text = !is_in_text,
                b'\\' => _ = bytes.next(),
                _ if is_in_text => {}
                b'{' => cost += COST_OF_AN_OBJECT,
                b'[' | b',' | b':' => cost += COST_OF_A_VALUE,
                // Parsing an integer takes time that grows with the square of its length.
                _ => cost += digits / 8,
            }
        }
        self.pay(cost)
    }
}

fn left_after(
    value: &Val,
    funds: usize,
    depth: usize,
    cost_of_text: fn(&[u8]) -> usize,
) -> Option<usize> {
    let funds = funds.checked_sub(COST_OF_A_VALUE).filter(|_| depth <= 2 * MAX_DEPTH)?;
    let inner = |funds, value| left_after(value, funds, depth + 1, cost_of_text);
    match value {
        Val::TStr(text) | Val::BStr(text) => funds.checked_sub(cost_of_text(text)),
        Val::Num(Num::Dec(digits)) => funds.checked_sub(digits.len()),
        // Arithmetic on long integers costs far more than their bytes.
        Val::Num(Num::BigInt(number)) => {
            funds.checked_sub(usize::try_from(number.bits().saturating_pow(2) / 64).ok()?)
        }
        Val::Arr(items) => items.iter().try_fold(funds, inner),
        Val::Obj(members) => members.iter().flat_map(|(k, v)| [k, v]).try_fold(funds, inner),
        _ => Some(funds),
    }
}
