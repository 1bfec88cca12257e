//! A jq expression that takes the printed record and returns it.

use jaq_core::load::parse::Term;
use jaq_core::{Ctx, Vars};
use jaq_json::{Rc, Val};

use super::allowance::{Allowance, TOO_MUCH_WORK};
use super::error::{Halt, JqError};
use super::evaluation::{Data, Evaluation};
use super::pattern::PatternCache;
use super::syntax::{children, member_name};
use super::{jq, rewrite};
use crate::model::Failure;
use crate::payload::decode::Part;
use crate::payload::{Content, Message};

pub struct Transform {
    filter: jaq_core::Filter<Data>,
    patterns: PatternCache,
    /// The members that its paths name.
    members: Vec<String>,
}

fn add_members(term: &mut Term<&str>, members: &mut Vec<String>) {
    if let Term::Path(_, path) = term {
        members.extend(path.0.iter().filter_map(|(part, _)| member_name(part)).map(str::to_owned));
    }
    children(term).into_iter().for_each(|child| add_members(child, members));
}

impl Transform {
    pub fn new(code: &str) -> Result<Self, Failure> {
        stacker::grow(jq::COMPILER_STACK_BYTES, || {
            let padded = jq::with_leading_zeros(code);
            let (mut body, mut members) = (jq::parse_either(code, &padded)?, vec![]);
            add_members(&mut body, &mut members);
            rewrite::rewrite(&mut body, 0, true)?;
            Ok(Self {
                filter: jq::compile(body, code)?,
                patterns: PatternCache::default(),
                members,
            })
        })
    }

    pub fn names(&self, member: &str) -> bool {
        self.members.iter().any(|name| name == member)
    }

    /// `printed` is the object of `message`. An error is a clause about the record.
    pub(in crate::payload) fn run(
        &self,
        message: &Message,
        mut printed: Val,
    ) -> Result<Val, String> {
        // Text that is not valid JSON can be mended as text. Bytes say nothing until they decode.
        let problem = |part| {
            let decoded = if part == Part::Key { &message.key } else { &message.value };
            decoded.problem.as_deref().filter(|_| matches!(decoded.content, Content::Bytes(_)))
        };
        for part in [Part::Key, Part::Value] {
            if let (Val::Obj(members), Some(_)) = (&mut printed, problem(part)) {
                Rc::make_mut(members).insert(Halt::Undecoded(part).marker(), Val::Null);
            }
        }
        let allowance = Allowance::start();
        let evaluation = Evaluation { lut: &self.filter.lut, allowance, patterns: &self.patterns };
        let results = self.filter.id.run((Ctx::<Data>::new(&evaluation, Vars::new([])), printed));
        let results = results.take(2).collect::<Result<Vec<_>, _>>();
        let mut results = results.map_err(|exception| match JqError::of(&exception) {
            JqError::Absent(error) | JqError::Error(error) => error,
            JqError::Halt(Halt::Undecoded(part)) => {
                format!(
                    "its {} does not decode: {}",
                    part.name(),
                    problem(part).unwrap_or_default()
                )
            }
            JqError::Halt(Halt::Exhausted) | JqError::Break => TOO_MUCH_WORK.to_owned(),
        })?;
        match (results.pop(), results.is_empty()) {
            (None, _) => Err("the transform gives no value".to_owned()),
            (Some(_), false) => Err("the transform gives more than one value".to_owned()),
            (Some(only), true) => Ok(only),
        }
    }
}
