//! Comparisons and arithmetic as an operator means them: decimals are exact, text that holds a
//! number is that number beside another, and other unlike types have no order.

use std::cmp::Ordering;

use bigdecimal::{BigDecimal, RoundingMode};
use jaq_core::ops::Math;
use jaq_json::{Error, Num, Rc, Val, ValR};
use jaq_std::ValT;

/// Exact arithmetic takes time that grows with the square of this. Longer numbers become floats.
const MAX_DIGITS: usize = 5000;

pub fn equal(left: &Val, right: &Val) -> bool {
    match (left, right) {
        (Val::Null, Val::Null) => true,
        (Val::Arr(left), Val::Arr(right)) => {
            left.len() == right.len() && left.iter().zip(&**right).all(|(l, r)| equal(l, r))
        }
        (Val::Obj(left), Val::Obj(right)) => {
            left.len() == right.len()
                && left.iter().all(|(name, l)| right.get(name).is_some_and(|r| equal(l, r)))
        }
        _ => order(left, right) == Some(Ordering::Equal),
    }
}

pub fn order(left: &Val, right: &Val) -> Option<Ordering> {
    match (left, right) {
        (Val::Num(Num::Int(left)), Val::Num(Num::Int(right))) => Some(left.cmp(right)),
        (Val::TStr(_), Val::TStr(_)) | (Val::Bool(_), Val::Bool(_)) => Some(left.cmp(right)),
        (Val::Arr(left), Val::Arr(right)) => {
            let unequal = left.iter().zip(&**right).find(|(l, r)| !equal(l, r));
            unequal.map_or(Some(left.len().cmp(&right.len())), |(l, r)| order(l, r))
        }
        _ => match numbers(left, right)? {
            [Num::Int(left), Num::Int(right)] => Some(left.cmp(&right)),
            // Rounding keeps order, so only a tie needs every digit.
            [left, right] => Some(float(&left).partial_cmp(&float(&right))?.then_with(|| {
                exact(&left).zip(exact(&right)).map_or(Ordering::Equal, |(l, r)| l.cmp(&r))
            })),
        },
    }
}

/// The least or the greatest of `items`, leaving out nulls.
pub fn extreme(items: &Val, wanted: Ordering) -> ValR {
    let Val::Arr(items) = items else { return Err(Error::typ(items.clone(), "array")) };
    let mut items = items.iter().filter(|item| !matches!(item, Val::Null));
    let Some(first) = items.next() else { return Ok(Val::Null) };
    let best = items.try_fold(first, |best, item| match order(item, best) {
        Some(found) => Ok(if found == wanted { item } else { best }),
        None => Err(Error::typ(item.clone(), "a value of the same type as the others")),
    });
    best.cloned()
}

/// Text is neither repeated nor split here, since that must be paid for first.
pub fn calculate(left: Val, operator: Math, right: Val) -> ValR {
    let Some([l, r]) = numbers(&left, &right) else {
        return match (&left, operator, &right) {
            (_, Math::Add, _) => left + right,
            (Val::Null, ..) | (.., Val::Null) => Err(Error::typ(Val::Null, "number")),
            (_, Math::Sub, _) => left - right,
            (_, Math::Mul, _) => Err(Error::str("only numbers can be multiplied")),
            _ => Err(Error::math(left, operator, right)),
        };
    };
    let decimals = || match (&l, &r) {
        (Num::Float(_), _) | (_, Num::Float(_)) => None,
        (Num::Dec(_), _) | (_, Num::Dec(_)) => exact(&l).zip(exact(&r)),
        _ => None,
    };
    let result = match operator {
        Math::Add => decimals().map(|(l, r)| l + r),
        Math::Sub => decimals().map(|(l, r)| l - r),
        Math::Mul => decimals().map(|(l, r)| l * r),
        Math::Div => None,
        Math::Rem => return Val::Num(truncated(l)) % Val::Num(truncated(r)),
    };
    match result {
        Some(result) => Ok(Val::Num(Num::Dec(Rc::new(result.normalized().to_string())))),
        None => operator.run(Val::Num(l), Val::Num(r)),
    }
}

/// The number that a value is, or that its text spells in decimal.
pub fn number(value: &Val) -> Option<Num> {
    match value {
        Val::Num(number) => Some(number.clone()),
        Val::TStr(text) => number_in(str::from_utf8(text).ok()?),
        _ => None,
    }
}

fn number_in(text: &str) -> Option<Num> {
    if let Ok(integer) = text.parse() {
        return Some(Num::Int(integer));
    }
    let is_decimal = text.bytes().all(|byte| byte.is_ascii_digit() || b"+-.eE".contains(&byte));
    (is_decimal && text.parse().is_ok_and(f64::is_finite))
        .then(|| Num::Dec(Rc::new(text.to_owned())))
}

/// Two texts stay texts, as versions and ids must.
fn numbers(left: &Val, right: &Val) -> Option<[Num; 2]> {
    if matches!(left, Val::Num(_)) || matches!(right, Val::Num(_)) {
        Some([number(left)?, number(right)?])
    } else {
        None
    }
}

fn float(number: &Num) -> f64 {
    Val::Num(number.clone()).as_f64().unwrap_or(f64::NAN)
}

/// A float counts as the shortest decimal that gives it, which is how it is printed.
fn exact(number: &Num) -> Option<BigDecimal> {
    let decimal: BigDecimal = match number {
        Num::BigInt(integer) => return Some((**integer).clone().into()),
        Num::Dec(digits) if digits.len() > MAX_DIGITS => return None,
        _ => number.to_string().parse().ok()?,
    };
    (decimal.fractional_digit_count().unsigned_abs() <= MAX_DIGITS as u64).then_some(decimal)
}

fn truncated(number: Num) -> Num {
    if matches!(number, Num::Int(_) | Num::BigInt(_)) {
        return number;
    }
    let whole = exact(&number).map(|exact| exact.with_scale_round(0, RoundingMode::Down));
    whole.and_then(|whole| Num::from_str_radix(&whole.to_plain_string(), 10)).unwrap_or(number)
}
