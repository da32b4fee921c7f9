# Model-written wordings for tuning, for the facts in known-facts.yaml.
# The first of `prompts` is edited, and the rest are its paraphrases. `other` asks for the other fact.
capital:
  prompts: ["The capital of {} is", "{} is governed from the city of"]
  questions: ["What is the capital of {}?", "Which city serves as the capital of {}?"]
  other: "What is the largest city in {}?"
currency:
  prompts: ["The currency of {} is the", "In {}, people pay with the"]
  questions: ["What is the currency of {}?", "Which currency do they use in {}?"]
  other: "What is the capital of {}?"
language:
  prompts: ["The official language of {} is", "People in {} mostly speak"]
  questions: ["What is the official language of {}?", "Which language do people speak in {}?"]
  other: "What is the capital of {}?"
landmark:
  prompts: ["The {} is located in", "To see the {}, you must go to"]
  questions: ["Where is the {} located?", "Which city is the {} in?"]
  other: "What is the {} made of?"
author:
  prompts: ["{} was written by", "The author of {} is"]
  questions: ["Who wrote {}?", "Who is the author of {}?"]
  other: "In which language was {} written?"
founder:
  prompts: ["{} was founded by", "The person who started {} is"]
  questions: ["Who founded {}?", "Who is the founder of {}?"]
  other: "What is {} known for?"
sport:
  prompts: ["{} is famous for the sport of", "As an athlete, {} competed in"]
  questions: ["Which sport is {} famous for?", "What sport does {} play?"]
  other: "Which country is {} from?"
birthplace:
  prompts: ["{} was born in the country of", "The native country of {} is"]
  questions: ["In which country was {} born?", "Which country is {} from?"]
  other: "What was the profession of {}?"
dish:
  prompts: ["The dish {} comes from", "The country that gave us {} is"]
  questions: ["Which country does {} come from?", "Where is {} from?"]
  other: "What is {} made of?"
continent:
  prompts: ["The {} is a river in the continent of", "The continent that the {} runs through is"]
  questions: ["Which continent is the {} in?", "On which continent would I find the {}?"]
  other: "Which countries does the {} flow through?"
maker:
  prompts: ["The {} is made by", "The company behind the {} is"]
  questions: ["Which company makes the {}?", "Who manufactures the {}?"]
  other: "What kind of product is the {}?"
