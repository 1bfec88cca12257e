//! Colours by role: the built-in themes, and the user's files on top of them.

use std::collections::BTreeMap;
use std::path::Path;

use ratatui::style::{Color, Modifier, Style};
use serde::Deserialize;

use crate::config::{parse_toml, read_text};
use crate::model::{Failure, Verdict};
use crate::text::human;

pub const MONOCHROME: &str = "monochrome";
const DEFAULT: &str = "dark";

const BUILT_IN: [(&str, &str); 4] = [
    (DEFAULT, include_str!("../../themes/dark.toml")),
    ("light", include_str!("../../themes/light.toml")),
    ("high-contrast", include_str!("../../themes/high-contrast.toml")),
    (MONOCHROME, include_str!("../../themes/monochrome.toml")),
];

macro_rules! roles {
    ($($role:ident),*) => {
        #[derive(Clone, Debug, Default)]
        pub struct Theme {
            $(pub $role: Style,)*
        }

        #[derive(Deserialize)]
        #[serde(deny_unknown_fields)]
        struct ThemeFile {
            extends: Option<String>,
            $($role: Option<WrittenStyle>,)*
        }

        impl ThemeFile {
            fn over(self, parent: &Theme) -> Theme {
                Theme { $($role: self.$role.map_or(parent.$role, |style| style.0),)* }
            }
        }
    };
}

roles!(
    base,
    bar,
    brand,
    production,
    heading,
    strong,
    muted,
    border,
    accent,
    key,
    selected,
    marked,
    chart,
    critical,
    warning,
    unknown,
    recovering,
    ok,
    json_name,
    json_string,
    json_literal
);

impl Theme {
    pub fn verdict(&self, verdict: Verdict) -> Style {
        match verdict {
            Verdict::Lost | Verdict::AtRisk | Verdict::Stalled | Verdict::Stopped => self.critical,
            Verdict::Behind => self.warning,
            Verdict::Unknown => self.unknown,
            Verdict::CatchingUp => self.recovering,
            Verdict::Ok => self.ok,
            Verdict::Dormant => self.muted,
        }
    }
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct WrittenStyle(Style);

impl TryFrom<String> for WrittenStyle {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let colour = |word: &str| match word {
            "default" => Ok(Color::Reset),
            _ => word.parse().map_err(|_| {
                format!("{word} is not a colour: write a name, a number up to 255 or #rrggbb")
            }),
        };
        let text = text.to_lowercase();
        let mut words = text.split_whitespace();
        let mut style = Style::new();
        while let Some(word) = words.next() {
            style = match Modifier::from_name(&word.to_uppercase()) {
                Some(modifier) => style.add_modifier(modifier),
                None if word == "on" => style.bg(colour(words.next().unwrap_or("nothing"))?),
                None => style.fg(colour(word)?),
            };
        }
        Ok(Self(style))
    }
}

pub struct Themes {
    all: BTreeMap<String, Theme>,
    current: Theme,
}

impl Themes {
    /// `NAME.toml` in `directory` changes the built-in theme of that name, or adds a new one.
    pub fn load(directory: Option<&Path>) -> Result<Self, Failure> {
        let mut built_in = BTreeMap::new();
        for (name, text) in BUILT_IN {
            built_in.insert(
                name.to_owned(),
                parse_toml::<ThemeFile>(text, name)?.over(&Theme::default()),
            );
        }
        let mut all = built_in.clone();
        let files = directory.and_then(|directory| directory.read_dir().ok()).into_iter().flatten();
        for path in files.flatten().map(|entry| entry.path()) {
            let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
            let Some(name) = name.strip_suffix(".toml").filter(|name| !name.starts_with('.'))
            else {
                continue;
            };
            let origin = path.display().to_string();
            let file: ThemeFile = parse_toml(&read_text(&path)?, &origin)?;
            let parent = match &file.extends {
                Some(parent) => find(&built_in, parent).map_err(|failure| Failure {
                    cause: format!("{origin}: {}", failure.cause),
                    ..failure
                })?,
                None => built_in.get(name).unwrap_or(&built_in[DEFAULT]),
            };
            all.insert(name.to_owned(), file.over(parent));
        }
        Ok(Self { current: all[DEFAULT].clone(), all })
    }

    pub fn choose(&mut self, name: &str) -> Result<(), Failure> {
        self.current = find(&self.all, name)?.clone();
        Ok(())
    }

    pub fn current(&self) -> &Theme {
        &self.current
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.all.keys()
    }
}

fn find<'a>(themes: &'a BTreeMap<String, Theme>, name: &str) -> Result<&'a Theme, Failure> {
    let name = name.to_lowercase();
    themes.get(&name).or_else(|| themes.get(&name.replace([' ', '_'], "-"))).ok_or_else(|| {
        Failure::usage(format!("there is no theme \"{name}\""))
            .then(format!("The themes are {}.", human::list(themes.keys(), 12)))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn load(file: &str, text: &str) -> Result<Themes, Failure> {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join(file), text).unwrap();
        Themes::load(Some(directory.path()))
    }

    #[test]
    fn the_built_in_themes_set_the_same_roles() {
        let roles = |text: &str| {
            text.parse::<toml::Table>()
                .unwrap()
                .into_iter()
                .map(|(role, _)| role)
                .collect::<Vec<_>>()
        };
        for (name, text) in BUILT_IN {
            assert_eq!(roles(text), roles(BUILT_IN[0].1), "{name}");
        }
    }

    #[test]
    fn a_file_changes_only_the_roles_that_it_names() {
        let mut themes =
            load("light.toml", "\u{feff}ok = \"Bold #00ff00 on default\"\r\n").unwrap();
        themes.choose("Light").unwrap();
        assert_eq!(
            themes.current().ok,
            Style::new().bold().fg(Color::Rgb(0, 255, 0)).bg(Color::Reset)
        );
        assert_eq!(themes.current().base.bg, Some(Color::Indexed(231)));
    }

    #[test]
    fn mistakes_name_the_file_and_the_cause() {
        let error = |text| load("mine.toml", text).err().unwrap().to_string();
        let colour = error("\nok = \"gren\"");
        assert!(
            colour.contains("mine.toml") && colour.contains("gren is not a colour"),
            "{colour}"
        );
        assert!(error("critcal = \"red\"").contains("critical"));
        assert!(error("extends = \"drak\"").contains("no theme \"drak\""));
    }
}
