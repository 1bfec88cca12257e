//! Decimals that travel as an unscaled integer and a scale.

use num_bigint::{BigInt, Sign};

/// Printing takes time that grows with the square of the length.
const MAX_DIGITS: u64 = 4096;

/// A JSON number with every digit, trailing zeros included.
pub fn to_json(unscaled: &BigInt, scale: i64) -> Result<String, String> {
    if unscaled.bits() * 3 / 10 > MAX_DIGITS || scale.unsigned_abs() > MAX_DIGITS {
        return Err(format!("a decimal has more than {MAX_DIGITS} digits"));
    }
    let places = match usize::try_from(scale) {
        Ok(0) => return Ok(unscaled.to_string()),
        Ok(places) => places,
        Err(_) => return Ok(format!("{unscaled}e{}", -scale)),
    };
    let digits = format!("{:0>width$}", unscaled.magnitude().to_string(), width = places + 1);
    let (whole, fraction) = digits.split_at(digits.len() - places);
    let sign = if unscaled.sign() == Sign::Minus { "-" } else { "" };
    Ok(format!("{sign}{whole}.{fraction}"))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_point_goes_where_the_scale_says() {
        let cases = [(1250, 2), (-5, 3), (0, 2), (7, 0), (7, -2)];
        let texts = cases.map(|(unscaled, scale)| super::to_json(&unscaled.into(), scale).unwrap());
        assert_eq!(texts, ["12.50", "-0.005", "0.00", "7", "7e2"]);
        assert!(super::to_json(&1.into(), i64::MIN).is_err());
    }
}
