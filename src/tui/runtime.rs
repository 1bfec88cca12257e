//! The event loop: feeds messages to `update`, carries out its effects, and draws.

use std::collections::{HashMap, VecDeque};
use std::io::{self, stdout};
use std::mem::ManuallyDrop;
use std::sync::Arc;
use std::time::Duration;

use crossterm::clipboard::CopyToClipboard;
use crossterm::event::Event;
use crossterm::execute;
use jiff::Timestamp;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{mpsc, watch};
use tokio_util::task::AbortOnDropHandle;

use super::app::App;
use super::job::Ticket;
use super::message::{EditOutcome, Effect, Message};
use super::runner::Runner;
use super::signals::{self, Stop};
use super::state::ConnectionState;
use super::worker::JobSender;
use super::{terminal, view, worker};
use crate::config::{Connection, parse_ssh};
use crate::model::{Assessment, ConsumerReport, Failure, Name, Scope};
use crate::ops::write::{Draft, Editing};
use crate::ops::{
    Client, Clients, Depth, Focus, Inquiry, Session, StateDirectory, Update, UrlOption, Watcher,
};

struct Runtime {
    session: Session,
    /// Made when the demo is first opened.
    demo_state: Option<Arc<StateDirectory>>,
    runner: Runner,
    watched: HashMap<Name, Watched>,
    jobs: HashMap<Ticket, AbortOnDropHandle<()>>,
    job_in_front: watch::Sender<Option<Ticket>>,
    to_console: mpsc::Sender<Message>,
    updates: mpsc::Sender<Update>,
    focus: watch::Sender<Focus>,
    refresh: watch::Sender<()>,
    inbox: VecDeque<Message>,
    retired: Vec<Arc<Assessment>>,
}

struct Watched {
    session: Session,
    client: watch::Receiver<Arc<Client>>,
    latest: Option<Arc<Assessment>>,
    _tasks: [AbortOnDropHandle<()>; 2],
}

/// Dead letters are counted less often than lag is measured.
const QUEUES_EVERY: Duration = Duration::from_secs(10);

pub async fn run(
    app: App,
    session: Session,
    connections: Vec<Connection>,
) -> Result<Vec<String>, Failure> {
    let (updates, polled) = mpsc::channel(16);
    let (to_console, from_tasks) = mpsc::channel(4);
    let mut runtime = Runtime {
        session,
        demo_state: None,
        runner: Runner::new(to_console.clone()),
        watched: HashMap::new(),
        jobs: HashMap::new(),
        job_in_front: watch::Sender::default(),
        to_console,
        updates,
        focus: watch::Sender::default(),
        refresh: watch::Sender::default(),
        inbox: VecDeque::new(),
        retired: vec![],
    };
    connections.into_iter().try_for_each(|it| runtime.watch(runtime.session.clone(), it))?;
    runtime.choose_journals();
    let outcome = event_loop(app, &mut runtime, polled, from_tasks).await;
    let stopped = runtime.runner.stop().await;
    outcome.map(|()| stopped).map_err(terminal_failure)
}

fn terminal_failure(error: io::Error) -> Failure {
    Failure::other(format!("the terminal failed: {error}"))
}

async fn event_loop(
    mut app: App,
    runtime: &mut Runtime,
    mut polled: mpsc::Receiver<Update>,
    mut from_tasks: mpsc::Receiver<Message>,
) -> io::Result<()> {
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut stop = signal(SignalKind::from_raw(libc::SIGTSTP))?;
    let mut continued = signal(SignalKind::from_raw(libc::SIGCONT))?;
    let (_guard, terminal) = terminal::enter(app.mouse.is_on)?;
    // The guard restores the cursor. The terminal's own drop panics if it has been hung up.
    let mut terminal = ManuallyDrop::new(terminal);
    let mut events = terminal::events();
    loop {
        while let Some(message) = runtime.inbox.pop_front() {
            for effect in app.update(message) {
                match effect {
                    Effect::Quit => return Ok(()),
                    Effect::Suspend => terminal.suspend(Stop::Job)?,
                    Effect::ReportMouse(is_on) => terminal.report_mouse(is_on)?,
                    Effect::Edit(draft, earlier) => {
                        let outcome = edit(&mut terminal, &draft, earlier)?;
                        runtime.inbox.push_back(Message::Edited(Box::new(outcome)));
                    }
                    Effect::Connect { target, options } => {
                        let connected = runtime.connect(&mut terminal, target, options);
                        runtime.inbox.extend(connected.err().map(Message::Failed));
                        runtime.choose_journals();
                    }
                    effect => runtime.perform(effect)?,
                }
            }
        }
        runtime.free_retired();
        runtime.jobs.retain(|ticket, _| app.awaits(*ticket));
        let is_running =
            |ticket: &Ticket| runtime.jobs.get(ticket).is_some_and(|job| !job.is_finished());
        runtime.job_in_front.send_replace(app.job_in_front().filter(is_running));
        if !signals::has_died() {
            terminal.draw(|frame| view::draw(&app, frame))?;
        }
        runtime.focus.send_replace(app.screen().focus());

        let into_second = Timestamp::now().subsec_millisecond().unsigned_abs();
        let next_second = Duration::from_millis(u64::from(1000 - into_second));
        let mut next_second = std::pin::pin!(tokio::time::sleep(next_second));
        let message = loop {
            break tokio::select! {
                biased;
                _ = hangup.recv() => return Ok(()),
                _ = interrupt.recv() => return Ok(()),
                _ = terminate.recv() => return Ok(()),
                _ = stop.recv() => terminal.suspend(Stop::Process).map(|()| None)?,
                _ = continued.recv() => terminal.resume().map(|()| None)?,
                event = events.recv() => match event {
                    Some(event) => input(event),
                    None => return Ok(()),
                },
                update = polled.recv() => update.inspect(|it| runtime.keep_latest(it)).map(Message::Polled),
                message = from_tasks.recv() => message,
                () = &mut next_second => None,
                () = std::future::ready(()), if app.is_busy() => if app.work() { None } else { continue },
            };
        };
        runtime.inbox.push_back(Message::Tick(Timestamp::now()));
        // Keys that piled up during a slow frame are all handled before the next one.
        runtime.inbox.extend(message);
        runtime.inbox.extend(std::iter::from_fn(|| events.try_recv().ok()).filter_map(input));
    }
}

fn edit(
    terminal: &mut terminal::Terminal,
    draft: &Draft,
    earlier: Option<Box<Editing>>,
) -> io::Result<EditOutcome> {
    let editing = match earlier.map_or_else(|| Editing::begin(draft).map(Box::new), Ok) {
        Ok(editing) => editing,
        Err(failure) => return Ok(EditOutcome { intent: Err(failure), unfinished: None }),
    };
    let intent = terminal.lend(|| tokio::task::block_in_place(|| editing.run()))?;
    Ok(EditOutcome { intent, unfinished: editing.has_edit().then_some(editing) })
}

/// Blocks while ssh has the terminal for its prompts. ctrl-c ends the wait, and then the console.
fn start_bastions(session: &Session, connections: &[Connection]) -> Option<Failure> {
    let started = async {
        tokio::select! {
            failure = session.start_bastions(connections.iter()) => failure,
            _ = tokio::signal::ctrl_c() => None,
        }
    };
    session.bastions.allow_prompts(true);
    let failure =
        tokio::task::block_in_place(|| tokio::runtime::Handle::current().block_on(started));
    session.bastions.allow_prompts(false);
    failure
}

fn input(event: Event) -> Option<Message> {
    match event {
        Event::Key(key) if !key.is_release() => Some(Message::Key(key)),
        Event::Mouse(event) => Some(Message::Mouse(event)),
        Event::Paste(text) => Some(Message::Paste(text)),
        _ => None,
    }
}

impl Runtime {
    fn perform(&mut self, effect: Effect) -> io::Result<()> {
        match effect {
            Effect::Disconnect(name) => {
                self.watched.remove(&name);
                self.choose_journals();
            }
            Effect::Start(ticket, job) => {
                let session = self
                    .watched
                    .get(&job.connection)
                    .map_or(&self.session, |watched| &watched.session);
                let open =
                    self.watched.values().map(|watched| watched.client.borrow().clone()).collect();
                let clients = Clients { session: session.clone(), open };
                let in_front = self.job_in_front.subscribe();
                let to_console = JobSender { ticket, console: self.to_console.clone(), in_front };
                let task = tokio::spawn(worker::run(*job, clients, to_console));
                self.jobs.insert(ticket, AbortOnDropHandle::new(task));
            }
            Effect::Execute(execution) => self.inbox.push_back(self.runner.execute(*execution)),
            Effect::Control(id, control) => self.runner.control(&id, control),
            Effect::Refresh => {
                self.refresh.send_replace(());
                self.runner.reread_journals();
            }
            Effect::Copy(text) => execute!(stdout(), CopyToClipboard::to_clipboard_from(text))?,
            Effect::Mute { rows, is_muted } => {
                let outcome = self.mute(&rows, is_muted);
                self.inbox.push_back(outcome.map_or_else(Message::Failed, Message::Done));
                self.refresh.send_replace(());
            }
            Effect::Quit
            | Effect::Suspend
            | Effect::Edit(..)
            | Effect::ReportMouse(_)
            | Effect::Connect { .. } => {}
        }
        Ok(())
    }

    fn mute(&self, rows: &[Arc<ConsumerReport>], is_muted: bool) -> Result<String, Failure> {
        let mut sentences = vec![];
        for (name, Watched { client, latest, .. }) in &self.watched {
            let own =
                Vec::from_iter(rows.iter().map(|it| &**it).filter(|it| it.connection == *name));
            let cluster = latest.as_ref().and_then(|assessment| assessment.cluster.as_deref());
            if !own.is_empty() {
                sentences.push(client.borrow().set_muted(cluster, &own, is_muted)?);
            }
        }
        Ok(sentences.join(" "))
    }

    /// The demo alone does not show the user's own journal, from which real seeks can be undone.
    fn choose_journals(&self) {
        let is_real = |watched: &Watched| Arc::ptr_eq(&watched.session.state, &self.session.state);
        let own = (self.watched.is_empty() || self.watched.values().any(is_real))
            .then_some(&self.session.state);
        let demo = self.demo_state.iter().filter(|_| !self.watched.values().all(is_real));
        self.runner.show_journals(own.into_iter().chain(demo).cloned().collect());
    }

    fn connect(
        &mut self,
        terminal: &mut terminal::Terminal,
        target: String,
        options: Vec<(UrlOption, String)>,
    ) -> Result<(), Failure> {
        let session = self.session_for(&target, options)?;
        let connections = session.connections(&[target])?;
        if connections.iter().any(|connection| session.stopped_bastion(connection).is_some()) {
            let failure = terminal.lend(|| start_bastions(&session, &connections));
            failure.map_err(terminal_failure)?.map_or(Ok(()), Err)?;
        }
        connections.into_iter().try_for_each(|found| self.watch(session.clone(), found))
    }

    /// A form's options hold for its own connection only. Of the command line's, the profile and the
    /// proxy hold for every URL, since without them that would lead to another account or network.
    fn session_for(
        &self,
        target: &str,
        options: Vec<(UrlOption, String)>,
    ) -> Result<Session, Failure> {
        let mut session = self.session.clone();
        let overrides = &mut session.overrides;
        overrides.properties_file = None;
        overrides.profile.take_if(|_| !target.contains("://"));
        overrides.proxy.take_if(|_| !target.contains("://"));
        for (option, text) in options {
            match option {
                UrlOption::PropertiesFile => overrides.properties_file = Some(text.into()),
                UrlOption::AwsProfile => overrides.profile = Some(text),
                UrlOption::Bastion => overrides.proxy = Some(parse_ssh(&text)?),
            }
        }
        Ok(session)
    }

    /// Each connection has its own task, so a dead one delays no other.
    fn watch(&mut self, mut session: Session, connection: Connection) -> Result<(), Failure> {
        if connection.url.is_simulation() {
            session.state = self.demo_state.take().map_or_else(StateDirectory::scratch, Ok)?;
            self.demo_state = Some(session.state.clone());
        }
        let flags = crate::args::connection_flags(&self.session, &connection);
        self.inbox
            .push_back(Message::Connected(Box::new(ConnectionState::new(&connection, flags))));
        let watcher = Watcher::new(
            &Client::new(&session, connection.clone()),
            Scope::default(),
            Depth::Ages(Inquiry::WIDE),
        );
        let client = watcher.clients();
        let _tasks = [
            tokio::spawn(watcher.run(
                self.focus.subscribe(),
                self.refresh.subscribe(),
                self.updates.clone(),
            )),
            tokio::spawn(count_queues(
                client.clone(),
                self.refresh.subscribe(),
                self.to_console.clone(),
            )),
        ]
        .map(AbortOnDropHandle::new);
        self.watched
            .insert(connection.name.clone(), Watched { session, client, latest: None, _tasks });
        Ok(())
    }

    /// Freeing a large assessment takes longer than a frame may.
    fn free_retired(&mut self) {
        if !self.retired.is_empty() {
            let retired = std::mem::take(&mut self.retired);
            tokio::spawn(async { drop(retired) });
        }
    }

    fn keep_latest(&mut self, update: &Update) {
        if let (Some(watched), Ok(assessment)) =
            (self.watched.get_mut(&update.connection), &update.outcome)
        {
            self.retired.extend(watched.latest.replace(assessment.clone()));
        }
    }
}

async fn count_queues(
    clients: watch::Receiver<Arc<Client>>,
    mut refresh: watch::Receiver<()>,
    console: mpsc::Sender<Message>,
) {
    loop {
        let client = clients.borrow().clone();
        if console
            .send(Message::Queues(client.connection().clone(), client.queues().await))
            .await
            .is_err()
        {
            return;
        }
        let _ = tokio::time::timeout(QUEUES_EVERY, refresh.changed()).await;
    }
}
