//! The wheel and clicks, on a screen of 80x24.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};

use super::*;

const DOWN: MouseEventKind = MouseEventKind::Down(MouseButton::Left);
const UP: MouseEventKind = MouseEventKind::Up(MouseButton::Left);

fn report(kind: MouseEventKind, (column, row): (u16, u16)) -> Message {
    Message::Mouse(MouseEvent { kind, column, row, modifiers: KeyModifiers::NONE })
}

impl Console {
    #[track_caller]
    fn place_of(&mut self, text: &str) -> (u16, u16) {
        let screen = self.screen(NARROW);
        let place = screen.lines().enumerate().find_map(|(row, line)| {
            Some((line[..line.find(text)?].chars().count() as u16, row as u16))
        });
        place.unwrap_or_else(|| panic!("{text} is not on {screen}"))
    }

    fn click_at(&mut self, place: (u16, u16)) -> &mut Self {
        [DOWN, UP].into_iter().for_each(|kind| self.send(report(kind, place)));
        self
    }

    /// A while after any earlier click.
    #[track_caller]
    fn click(&mut self, text: &str) -> &mut Self {
        self.advance_clock(1);
        let place = self.place_of(text);
        self.click_at(place)
    }

    /// Down for a positive number of notches.
    fn wheel(&mut self, notches: i32) -> &mut Self {
        let kind = if notches > 0 { MouseEventKind::ScrollDown } else { MouseEventKind::ScrollUp };
        (0..notches.abs()).for_each(|_| self.send(report(kind, (10, 10))));
        self
    }

    fn line(&mut self, row: usize) -> String {
        self.screen(NARROW).lines().nth(row).unwrap().to_owned()
    }
}

#[test]
fn a_click_selects_a_row_another_opens_it_and_a_crumb_leads_back() {
    let mut console = Console::demo();
    assert!(console.click("click-loader").selected().contains("click-loader"));
    assert!(console.app.trail.is_empty());
    assert!(console.click("click-loader").line(1).contains("Triage › click-loader"));
    assert!(console.click("Triage").line(1).contains("1 Triage"));
}

#[test]
fn a_click_on_a_tab_switches_to_it() {
    let mut console = Console::demo();
    assert!(console.click("Streams").line(2).contains("RETENTION"));
    assert!(console.click("4 DLQs").line(2).contains("QUEUE"));
}

#[test]
fn the_rest_of_a_double_click_does_not_land_on_the_screen_that_it_has_opened() {
    let mut console = Console::demo();
    let place = console.press("2").place_of("entries");
    let opened = console.click_at(place).click_at(place).screen(NARROW);
    assert!(opened.contains("Streams › entries"), "{opened}");
    let row = console.place_of("▸");
    assert_eq!(console.click_at(row).click_at((row.0, row.1 + 1)).screen(NARROW), opened);
}

#[test]
fn a_click_that_comes_before_the_frame_of_a_new_screen_does_nothing() {
    let mut console = Console::demo();
    let place = console.press("3").place_of("▸");
    for message in [Message::Key(KeyCode::Char('2').into()), report(DOWN, place), report(UP, place)]
    {
        console.app.update(message);
    }
    assert!(console.app.trail.is_empty());
}

#[test]
fn a_drag_opens_nothing_and_says_how_to_select_text() {
    let mut console = Console::demo();
    let (column, row) = console.place_of("▸");
    console.send(report(DOWN, (column, row)));
    console.send(report(UP, (column + 20, row)));
    assert!(console.app.trail.is_empty() && console.line(23).contains("press ctrl-o first"));
}

#[test]
fn the_wheel_scrolls_a_list_and_reaches_both_of_its_ends() {
    let mut console = Console::demo();
    let fourth = console.press("3").line(6);
    assert_eq!(console.wheel(1).line(3).replace('▸', " "), fourth);
    assert!(console.click("click-loader").line(1).contains("6/55"));
    assert!(console.wheel(40).line(1).contains("55/55"));
    assert!(console.wheel(-40).line(1).contains(" 1/55"));
}

#[test]
fn the_wheel_loads_the_next_page_of_records() {
    let mut console = Console::demo();
    assert!(console.press("jm").work().press("Gk").work().line(1).contains("199/400"));
    assert!(console.wheel(80).work().line(1).contains("/600"));
}

#[test]
fn the_wheel_scrolls_a_plan_and_the_help_and_comes_back_at_once() {
    let mut help = Console::demo();
    help.press("?");
    for mut console in [writing::planned(), help] {
        let top = console.screen(NARROW);
        let bottom = console.wheel(50).screen(NARROW);
        assert_ne!(top, bottom);
        assert_ne!(console.wheel(-1).screen(NARROW), bottom);
        assert_eq!(console.wheel(-50).screen(NARROW), top);
    }
}

#[test]
fn no_click_applies_a_plan_or_submits_a_form() {
    let mut ready = writing::planned();
    ready.press("ledger-writer→");
    let mut form = Console::demo();
    form.press("js-5m");
    let mut form_over_a_list = browsing::browser(&jobs::entries());
    form_over_a_list.press("t");
    for console in [&mut ready, &mut form, &mut form_over_a_list] {
        let (before, effects) = (console.screen(NARROW), console.effects.len());
        // The line of breadcrumbs is left out, since it leads away.
        for row in (0..NARROW.1).filter(|row| *row != 1) {
            for column in (0..NARROW.0).step_by(6) {
                console.click_at((column, row)).click_at((column, row));
            }
        }
        assert_eq!((console.screen(NARROW), console.effects.len()), (before, effects));
    }
    assert!(matches!(ready.press("\n").effects.last(), Some(Effect::Execute(_))));
}

#[test]
fn a_key_releases_the_mouse_even_on_a_form() {
    let toggle = || Message::Key(KeyEvent::new(KeyCode::Char('o'), KeyModifiers::CONTROL));
    let mut console = Console::demo();
    console.press("js").send(toggle());
    assert!(console.click("Triage").line(1).contains("› seek"));
    console.send(toggle());
    assert!(matches!(console.effects[..], [Effect::ReportMouse(false), Effect::ReportMouse(true)]));
    assert!(
        console.click("Triage").press("?").screen(NARROW).contains("ctrl-o       mouse off or on")
    );
}
