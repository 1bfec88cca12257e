//! The cases for `weir doctor`, and for a bastion.

use super::Fixture;
use crate::support::bastion::with_private_names;
use crate::support::doctor::Doctor;
use crate::support::network::dead_address;
use crate::support::weir::{items, named};

pub fn the_doctor_passes_each_step_and_changes_nothing<F: Fixture>() {
    let fixture = F::new("billing");
    let before = fixture.state();
    let doctor = Doctor::of(fixture.weir("").run("doctor --json"));
    let steps = doctor.steps();
    assert!(!steps.iter().any(|step| step.ends_with(" failed")), "{:#}", doctor.0);
    assert!(["tcp ok", "sign-in ok"].iter().all(|it| steps.contains(&it.to_string())), "{steps:?}");
    let has_watched = |step: &serde_json::Value| step["step"] == "watch" && step["status"] == "ok";
    assert!(items(&doctor.0["steps"]).iter().any(has_watched), "{:#}", doctor.0);
    assert_eq!((doctor.missing_grants(), fixture.state()), (vec![], before));
}

pub fn the_doctor_names_the_step_that_fails<F: Fixture>() {
    let address = dead_address();
    let outcome = F::unreachable(&address).run("doctor --timeout 2s").exits(1);
    outcome.prints(&format!("FAILED +tcp +{address} cannot be reached: Connection refused"));
}

pub fn a_bastion_carries_watching_and_writes_and_makes_them_production<F: Fixture>() {
    let fixture = F::new("billing");
    fixture.wait_for_metrics();
    let (consumer, before) = (fixture.consumer(), fixture.state());
    // The word keeps a fixture from saying that it is not production.
    let through = |host| with_private_names(fixture.weir(&format!("ssh = '{host}' # production")));
    let (weir, write) = (through("bastion"), fixture.main_write(consumer));
    let shut_out = through("closed").spawn("lag --timeout 2s");
    named(&weir.run(&format!("lag {consumer} --json")).exits(0).json()["consumers"], consumer);
    weir.run(&write.line("--execute")).exits(4).complains("is production");
    assert_eq!((shut_out.wait().exits(1).stdout, fixture.state()), (String::new(), before));

    let done = weir.run(&write.confirmed("--json")).exits(0).json();
    fixture.assert_applied(&done["plan"]);
}
