//! Finds the application's own exception behind those that a Java framework wraps it in.

use super::DeadLetter;

/// Exceptions that only say that a listener or handler failed.
const WRAPPERS: [&str; 8] = [
    ".ListenerExecutionFailedException",
    ".TimestampedException",
    ".MessageHandlingException",
    ".MessagingException",
    ".InvocationTargetException",
    ".CompletionException",
    ".RetryException",
    ".serializer.DeserializationException",
];

/// How Spring's wrappers begin their message. That of their cause follows a semicolon.
const WRAPPER_MESSAGES: [&str; 3] = ["Listener method ", "Listener failed", "Listener threw "];

/// What came before a cause's class and message until Spring 6.
const NESTED: &str = "nested exception is ";

pub fn unwrap_cause(letter: &mut DeadLetter) {
    let is_wrapper = |class: &str| WRAPPERS.iter().any(|wrapper| class.ends_with(wrapper));
    let causes = || {
        let lines = letter.stack_trace.iter().flat_map(|trace| trace.lines());
        lines.filter_map(|line| line.strip_prefix("Caused by: ")).map(class_and_message)
    };
    let text = |message: &str| (!message.is_empty()).then(|| message.to_owned());
    if letter.error.as_deref().is_some_and(is_wrapper)
        && let Some((class, message)) = causes().find(|(class, _)| !is_wrapper(class))
    {
        letter.message = text(message);
        letter.error = Some(class.to_owned());
    } else if let Some(message) = letter.message.as_deref().filter(|it| is_wrapper_message(it)) {
        let in_trace = || causes().find(|(class, _)| Some(*class) == letter.error.as_deref());
        if let Some(own) = after_wrapper(message).or_else(|| Some(in_trace()?.1)) {
            letter.message = text(own);
        }
    }
    // SmallRye gives an exception without a message its class as one.
    if letter.message == letter.error {
        letter.message = None;
    }
}

/// The class that a stack trace starts with.
pub fn thrown_class(trace: &str) -> Option<String> {
    let (class, _) = class_and_message(trace.lines().next()?);
    (class.contains('.') && !class.contains(' ')).then(|| class.to_owned())
}

fn class_and_message(line: &str) -> (&str, &str) {
    line.split_once(": ").unwrap_or((line, ""))
}

fn is_wrapper_message(message: &str) -> bool {
    WRAPPER_MESSAGES.iter().any(|start| message.starts_with(start))
}

fn after_wrapper(mut message: &str) -> Option<&str> {
    while is_wrapper_message(message) {
        message = message.split_once("; ")?.1;
        if let Some(nested) = message.strip_prefix(NESTED) {
            let (class, own) = class_and_message(nested);
            message = if class.contains(' ') { "" } else { own };
        }
    }
    message.split(&format!("; {NESTED}")).next()
}
