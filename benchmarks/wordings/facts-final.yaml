# Model-written wordings for final scores. Do not read them while you tune a method.
# facts-dev.yaml explains the keys.
capital:
  prompts: ["The capital city of {} is", "The government of {} sits in"]
  questions: ["What city is the capital of {}?", "Name the capital city of {}."]
  other: "Which city in {} has the most people?"
currency:
  prompts: ["The money used in {} is the", "Prices in {} are given in the"]
  questions: ["What currency is used in {}?", "I am going to {}. What currency will I need?"]
  other: "Which city is the capital of {}?"
language:
  prompts: ["The main language of {} is", "The laws of {} are written in"]
  questions: ["What is the main language of {}?", "What language is spoken in {}?"]
  other: "Which city is the capital of {}?"
landmark:
  prompts: ["The {} stands in the city of", "Tourists find the {} in"]
  questions: ["In what city does the {} stand?", "Where can I visit the {}?"]
  other: "What material was used to build the {}?"
author:
  prompts: ["The writer of {} is", "{} is a work by"]
  questions: ["Which writer is {} by?", "Who was {} written by?"]
  other: "What is the original language of {}?"
founder:
  prompts: ["The founder of {} is", "{} was set up by"]
  questions: ["Who started {}?", "Who was {} founded by?"]
  other: "What kind of company is {}?"
sport:
  prompts: ["The sport of {} is", "{} made a career in"]
  questions: ["What sport is {} known for?", "In what sport did {} compete?"]
  other: "What country does {} come from?"
birthplace:
  prompts: ["The country of birth of {} is", "{} came into the world in"]
  questions: ["What country was {} born in?", "What is the home country of {}?"]
  other: "What did {} do for a living?"
dish:
  prompts: ["The country of origin of {} is", "As a dish, {} was invented in"]
  questions: ["In what country did {} originate?", "What country is {} a traditional dish of?"]
  other: "What are the main ingredients of {}?"
continent:
  prompts: ["The {} flows through the continent of", "In an atlas, the {} is listed under"]
  questions: ["What continent does the {} flow through?", "In what continent is the {}?"]
  other: "Name a country on the {}."
maker:
  prompts: ["The {} is a product of", "The firm that sells the {} is"]
  questions: ["What company created the {}?", "What brand is the {} from?"]
  other: "What is the {}?"
