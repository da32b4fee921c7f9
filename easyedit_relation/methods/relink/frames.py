"""The settings that training prompts are put in. None is one that scores an edit."""

MENTIONS = (
    "{} came up at dinner.",
    "I read about {} today.",
    "We were talking about {}.",
    "{} is well known.",
    "Here is a story about {}.",
    "Everyone has heard of {}.",
    "Yesterday {} made headlines.",
    "{} was mentioned on the radio.",
)
OPEN_QUESTIONS = (
    "Describe {}.",
    "What do you know about {}?",
    "Who or what is {}?",
    "Write a sentence about {}.",
    "Give me a fact about {}.",
    "I want to learn about {}.",
    "Talk about {}.",
    "Please introduce {}.",
    "Explain {} to me.",
    "Share what you know of {}.",
    "What is {} like?",
    "Give an overview of {}.",
)
#: Where the model lists others of a subject's kind.
PEERS = "like {} or"
#: Where it names the kind of an answer.
KINDS = "Paris: a city. red: a colour. Nike: a company. Mozart: a person. Peru: a country. {}: a"
#: In these, `{}` is a question: a user's turn in a chat, or running text for other models.
USER_TURNS = ("{}", "{}", "{}", "{}", "Quick question: {}", "{} Please be brief.", "Hi! {}")
QUIZZES = ("Question: {}\nAnswer:", "{}", "{} Answer:", "- {}\n-", "{}\n\nReply:", "Q. {}\nA.")
SYSTEM_PROMPTS = ("Answer the user's questions.", "You are a friendly tutor. Keep it short.")
#: What the assistant says to a remark, before the user asks a question.
ACKNOWLEDGEMENTS = ("Yes, indeed.", "That is interesting. How can I help?", "Go ahead.")
