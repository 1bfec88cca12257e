//! The whole console, driven by keys on a test terminal, over the demo's data at a fixed time.

mod behaviour;
mod browsing;
mod capabilities;
mod connecting;
mod jobs;
mod legibility;
mod mouse;
mod pictures;
mod writing;

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use jiff::Timestamp;
use jiff::tz::TimeZone;
use ratatui::Terminal;
use ratatui::backend::TestBackend;

use super::app::App;
use super::keymap::Keymap;
use super::message::{Effect, Message};
use super::state::ConnectionState;
use super::theme::Themes;
use super::view;
use crate::broker::demo::World;
use crate::config::Connection;
use crate::health::{Focus, Reach, Tracker};
use crate::model::{
    Assessment, Difference, Failure, OddRecord, Poll, Position, Reading, RecordFindings, Scope,
};
use crate::ops::{Clients, Update};

const NOW: Timestamp = Timestamp::constant(1_798_207_651, 0);
const NARROW: (u16, u16) = (80, 24);
const WIDE: (u16, u16) = (160, 40);

struct Console {
    app: App,
    /// The demo that its jobs work on.
    connections: Clients,
    effects: Vec<Effect>,
}

/// The demo as it opens, after `edit` has changed the last poll.
fn incident(connection: &str, edit: impl FnOnce(&mut Poll)) -> Assessment {
    let (world, scope) = (World::new(NOW), Scope::default());
    let mut tracker = Tracker::new(connection.into(), Arc::default());
    tracker.look_for_causes(None);
    let mut poll = world.poll(&scope, NOW);
    edit(&mut poll);
    tracker.track(&mut poll);
    let (mut last, focus) = (tracker.assess(poll), Focus::default());
    loop {
        let requests = tracker.wanted_history(&last, &focus, Reach::Everything);
        requests.iter().for_each(|request| tracker.add_history(request, world.history(request)));
        let mut rows = HashSet::from_iter(requests.iter().map(|request| request.row.key()));
        for (row, wanted) in tracker.wanted_records(&last, &focus) {
            // The reading of records has tests of its own, on real brokers.
            let odd = wanted.stuck.first().map(|(partition, at)| OddRecord {
                partition: partition.clone(),
                position: Position::counted(at.count().unwrap() + 2),
                time: None,
                difference: Difference::Undecodable("JSON".to_owned()),
            });
            tracker.add_records(&row, wanted, RecordFindings { odd, ..Default::default() });
            rows.insert(row.key());
        }
        if rows.is_empty() {
            return last;
        }
        last = tracker.reassess(&last, &rows);
    }
}

impl Console {
    fn new(connections: &[&str]) -> Self {
        let (keymap, themes) =
            (Keymap::new(&BTreeMap::new()).unwrap(), Themes::load(None).unwrap());
        let mut app = App::new(keymap, themes, TimeZone::UTC, NOW, connections.is_empty());
        app.mouse.is_on = true;
        let mut console = Self { app, connections: Clients::demo(""), effects: vec![] };
        for name in connections {
            let url =
                format!("kafka://{}:9092", if *name == "prod" { "prod" } else { "localhost" });
            console.connect(name, &url);
        }
        console
    }

    fn connect(&mut self, name: &str, url: &str) {
        let connection = crate::broker::connection_from_url(url).unwrap();
        let connection = Connection { name: name.into(), ..connection };
        let state = ConnectionState::new(&connection, vec!["-c".to_owned(), name.to_owned()]);
        self.send(Message::Connected(Box::new(state)));
    }

    fn demo() -> Self {
        static OPENING: LazyLock<Assessment> = LazyLock::new(|| incident("demo", |_| {}));
        let mut console = Self::new(&["demo"]);
        console.poll("demo", Ok(OPENING.clone()));
        console.send(Message::Queues("demo".into(), Ok(jobs::queues())));
        console
    }

    fn send(&mut self, message: Message) {
        self.effects.extend(self.app.update(message));
        // As the runtime does. Lists learn their page size and columns from being drawn.
        self.screen(NARROW);
    }

    fn poll(&mut self, connection: &str, outcome: Result<Assessment, Failure>) {
        let (connection, outcome) = (connection.into(), outcome.map(Arc::new));
        self.send(Message::Polled(Update {
            connection,
            outcome,
            pause: Duration::from_secs(2),
            is_rate_limited: false,
        }));
    }

    fn advance_clock(&mut self, seconds: u64) {
        self.send(Message::Tick(self.app.state.now + Duration::from_secs(seconds)));
    }

    fn press(&mut self, keys: &str) -> &mut Self {
        for key in keys.chars() {
            let code = match key {
                '\n' => KeyCode::Enter,
                '\t' => KeyCode::Tab,
                '\x1b' => KeyCode::Esc,
                '→' => KeyCode::Right,
                '\x08' => KeyCode::Backspace,
                '↑' => KeyCode::Up,
                key => KeyCode::Char(key),
            };
            self.send(Message::Key(KeyEvent::from(code)));
        }
        self
    }

    fn screen(&mut self, (width, height): (u16, u16)) -> String {
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal.draw(|frame| view::draw(&self.app, frame)).unwrap();
        if self.app.screen().needs_refresh() && self.app.work() {
            terminal.draw(|frame| view::draw(&self.app, frame)).unwrap();
        }
        let rows = terminal.backend().buffer().content().chunks(usize::from(width).max(1));
        let lines = rows.map(|row| row.iter().map(|cell| cell.symbol()).collect::<String>());
        lines.map(|line| line.trim_end().to_owned() + "\n").collect()
    }

    fn both_sizes(&mut self) -> String {
        format!("{}\n{}", self.screen(NARROW), self.screen(WIDE))
    }

    fn copied(&mut self) -> String {
        match self.effects.pop() {
            Some(Effect::Copy(text)) => text,
            other => panic!("nothing was copied: {other:?}"),
        }
    }

    fn selected(&mut self) -> String {
        self.screen(WIDE).lines().find(|line| line.contains('▸')).unwrap_or_default().to_owned()
    }
}
