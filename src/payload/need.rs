//! Which parts of a value a filter can see, so that no other part has to be decoded.

#[derive(Clone, Debug, PartialEq)]
pub enum Need {
    All,
    /// Only these members of an object are needed. Any other value is kept whole.
    Members(Vec<(String, Need)>),
}

/// The need that is just enough to tell whether a value counts as true.
pub const NOTHING: Need = Need::Members(Vec::new());

impl Need {
    pub fn and(self, other: Self) -> Self {
        let (Self::Members(mut members), Self::Members(others)) = (self, other) else {
            return Self::All;
        };
        for (name, need) in others {
            match members.iter_mut().find(|(known, _)| *known == name) {
                Some((_, known)) => *known = known.clone().and(need),
                None => members.push((name, need)),
            }
        }
        Self::Members(members)
    }

    pub fn member(&self, wanted: &str) -> Option<&Self> {
        match self {
            Self::All => Some(self),
            Self::Members(members) => {
                members.iter().find(|(name, _)| name == wanted).map(|(_, need)| need)
            }
        }
    }
}
