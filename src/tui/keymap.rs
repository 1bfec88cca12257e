//! Which key asks for which action: the defaults, with the config's `[keys]` on top.

use std::collections::{BTreeMap, HashMap};

use crokey::{KeyCombination, KeyCombinationFormat, key};
use crossterm::event::KeyEvent;

use super::action::{ACTIONS, Action};
use crate::model::Failure;
use crate::text::nearest;

/// Always quits, whatever is remapped and whatever is being typed.
pub const INTERRUPT: KeyCombination = key!(ctrl - c);
/// Suspends the console, unless the config binds it to an action.
pub const SUSPEND: KeyCombination = key!(ctrl - z);

pub struct Keymap {
    /// An action's keys are in the order in which they were given.
    bindings: Vec<(KeyCombination, Action)>,
}

impl Keymap {
    /// An action named in `remapped` has only the keys given there, and takes them from any other.
    pub fn new(remapped: &BTreeMap<String, Vec<String>>) -> Result<Self, Failure> {
        let mut bindings = vec![];
        let mut actions = vec![];
        let mut taken = HashMap::new();
        for (name, keys) in remapped {
            let action = action_named(name)?;
            actions.push(action);
            for text in keys {
                let key = parse(text).filter(|key| *key != INTERRUPT || action == Action::Quit);
                let key = key.ok_or_else(|| {
                    Failure::usage(format!("[keys] {name}: \"{text}\" is not a key that can be bound"))
                        .then("Write it like x, X, ctrl-x, alt-x, enter, space or f5; ctrl-c always quits.")
                })?;
                if let Some(other) = taken.insert(key, name).filter(|other| *other != name) {
                    let cause = format!("[keys] gives \"{text}\" to both {other} and {name}");
                    return Err(Failure::usage(cause).then("Choose another key for one of them."));
                }
                bindings.push((key, action));
            }
        }
        for info in ACTIONS.iter().filter(|info| !actions.contains(&info.action)) {
            let keys = info.keys.iter().filter_map(|text| parse(text));
            bindings
                .extend(keys.filter(|key| !taken.contains_key(key)).map(|key| (key, info.action)));
        }
        Ok(Self { bindings })
    }

    pub fn action(&self, event: KeyEvent) -> Option<Action> {
        let pressed = KeyCombination::from(event);
        self.bindings.iter().find(|(key, _)| *key == pressed).map(|(_, action)| *action)
    }

    pub fn labels(&self, action: Action) -> impl Iterator<Item = String> {
        let bound = self.bindings.iter().filter(move |(_, bound)| *bound == action);
        bound.map(|(key, _)| label(*key))
    }
}

fn action_named(name: &str) -> Result<Action, Failure> {
    let spelled = name.to_lowercase().replace('_', "-");
    ACTIONS.iter().find(|info| info.name == spelled).map(|info| info.action).ok_or_else(|| {
        let next_step = match nearest(name, ACTIONS.iter().map(|info| info.name)) {
            Some(nearest) => format!("Did you mean {nearest}?"),
            None => "The command bar (:) lists the actions.".to_owned(),
        };
        Failure::usage(format!("[keys] names \"{name}\", which is not an action")).then(next_step)
    })
}

fn parse(text: &str) -> Option<KeyCombination> {
    // crokey ignores letter case, but a lone capital plainly means the shifted key.
    let spelled = match text.as_bytes() {
        [b'A'..=b'Z'] => format!("shift-{text}"),
        [_] => text.to_owned(),
        _ => text.replace('+', "-"),
    };
    let key = crokey::parse(&spelled).ok()?.normalized();
    key.is_ansi_compatible().then_some(key)
}

fn label(key: KeyCombination) -> String {
    let text = KeyCombinationFormat::default().with_implicit_shift().to_string(key);
    match text.as_str() {
        "Up" => "↑".to_owned(),
        "Down" => "↓".to_owned(),
        "PageUp" => "pgup".to_owned(),
        "PageDown" => "pgdn".to_owned(),
        letter if letter.len() == 1 => text,
        _ => text.to_lowercase(),
    }
}

#[cfg(test)]
mod tests {
    use crossterm::event::{KeyCode, KeyModifiers};

    use super::*;

    fn keymap(remapped: &[(&str, &str)]) -> Result<Keymap, Failure> {
        let keys =
            remapped.iter().map(|(action, key)| ((*action).to_owned(), vec![(*key).to_owned()]));
        Keymap::new(&keys.collect())
    }

    fn press(keymap: &Keymap, letter: char) -> Option<Action> {
        keymap.action(KeyEvent::new(KeyCode::Char(letter), KeyModifiers::NONE))
    }

    #[test]
    fn every_default_key_parses_and_is_used_once() {
        let bindings = keymap(&[]).unwrap().bindings;
        assert_eq!(bindings.len(), ACTIONS.iter().map(|info| info.keys.len()).sum::<usize>());
        let distinct: HashMap<_, _> = bindings.iter().copied().collect();
        assert_eq!(distinct.len(), bindings.len());
    }

    #[test]
    fn a_remapped_key_leaves_its_old_action() {
        let keymap = keymap(&[("quit", "G")]).unwrap();
        assert_eq!(press(&keymap, 'G'), Some(Action::Quit));
        assert_eq!(press(&keymap, 'g'), Some(Action::Top));
        assert_eq!(press(&keymap, 'q'), None);
        assert_eq!(keymap.labels(Action::Bottom).collect::<Vec<_>>(), ["end"]);
    }

    #[test]
    fn mistakes_are_named() {
        let error = |remapped| keymap(remapped).err().unwrap().to_string();
        assert!(error(&[("qiut", "x")]).contains("Did you mean quit?"));
        assert!(error(&[("quit", "hyper-x")]).contains("\"hyper-x\" is not a key"));
        assert!(error(&[("help", "x"), ("quit", "x")]).contains("both help and quit"));
    }
}
