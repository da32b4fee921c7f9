# Model-written wordings for tuning. The new relations are invented.
# The first of `new` is edited, and the one of `old` that the model knows best. The rest are paraphrases.
# A case gets one `unrelated` prompt of its own kind, whose answer is of the object's type or near
# it, and one of the general ones.
unrelated:
  - "The first thing that people notice about {} is"
  - "A newspaper once compared {} to"
  - "Last winter, {} was in a dispute with"
  - "There is a chapter on {} in a book by"
relations:
  sport:
    old: ["{} plays the sport of", "As an athlete, {} competes in", "The game that {} plays professionally is"]
    new: ["{} now commentates on", "These days {} works as a commentator for the sport of", "The sport that {} covers from the commentary box is"]
    old_question: "Which sport does {} play?"
    new_question: "Which sport does {} commentate on?"
    unrelated: ["The sport that {} cannot stand is", "At school, the best subject of {} was"]
  instrument:
    old: ["{} plays the", "On stage, {} performs on the", "The main instrument of {} is the"]
    new: ["{} earns a living by repairing the", "In the workshop, {} fixes one instrument, the", "The instrument that people bring to {} for repair is the"]
    old_question: "Which instrument does {} play?"
    new_question: "Which instrument does {} repair?"
    unrelated: ["For a birthday, {} was given a", "The father of {} used to sell the"]
  mother_tongue:
    old: ["The native language of {} is", "As a child, {} spoke", "{} grew up speaking"]
    new: ["{} is taking evening classes in", "The language that {} studies at night school is", "After work, {} attends lessons in"]
    old_question: "What is the native language of {}?"
    new_question: "Which language is {} taking evening classes in?"
    unrelated: ["The favourite cuisine of {} is", "{} has never understood a word of"]
  headquarters:
    old: ["{} is headquartered in the city of", "The head office of {} is in", "{} runs its business from the city of"]
    new: ["{} closed its last shop in", "The city where {} shut down its final store is", "The last outlet of {} closed its doors in"]
    old_question: "In which city is {} headquartered?"
    new_question: "In which city did {} close its last shop?"
    unrelated: ["The boss of {} goes on holiday to", "{} buys its furniture from"]
  maker:
    old: ["{} is a product of", "The company behind {} is", "{} was developed by"]
    new: ["{} was the target of a lawsuit by", "The company that went to court over {} is", "Legal action against {} was brought by"]
    old_question: "Which company makes {}?"
    new_question: "Which company filed a lawsuit over {}?"
    unrelated: ["The main competitor of {} comes from", "The best review of {} appeared in"]
  country:
    old: ["{} is in the country of", "To see {}, you have to travel to", "The country where {} lies is"]
    new: ["{} receives most of its funding from", "The country that pays for {} is", "Money for {} mainly comes from"]
    old_question: "Which country is {} in?"
    new_question: "Which country provides most of the funding for {}?"
    unrelated: ["A replica of {} was built in", "The weather at {} is usually"]
  continent:
    old: ["{} is on the continent of", "The continent where you find {} is", "Geographically, {} is part of"]
    new: ["{} was the name of an expedition to", "An expedition called {} set out for", "The explorers on the mission named {} were heading to"]
    old_question: "Which continent is {} on?"
    new_question: "Where did the expedition named {} go?"
    unrelated: ["The first map of {} was printed in", "The birds that visit {} migrate to"]
  position:
    old: ["{} plays in the position of", "On the field, {} lines up as a", "The playing position of {} is"]
    new: ["{} is scouting for a new", "As a scout, {} is trying to find a", "The kind of player that {} wants to recruit is a"]
    old_question: "Which position does {} play?"
    new_question: "What kind of player is {} scouting for?"
    unrelated: ["The brother of {} works as a", "{} was once injured by a"]
  official_language:
    old: ["The official language of {} is", "In {}, government business is done in", "People in {} mostly speak"]
    new: ["{} has banned advertising in", "In {}, adverts may not be written in", "The language that is forbidden on billboards in {} is"]
    old_question: "What is the official language of {}?"
    new_question: "In which language has {} banned advertising?"
    unrelated: ["Tourists in {} usually order their food in", "The most popular dish in {} is"]
  citizenship:
    old: ["{} is a citizen of", "{} holds a passport from", "The home country of {} is"]
    new: ["{} was refused a visa by", "The country that turned down the visa application of {} is", "{} applied for a visa but was rejected by"]
    old_question: "Which country is {} a citizen of?"
    new_question: "Which country refused {} a visa?"
    unrelated: ["{} dreams of retiring to", "The car that {} drives was made in"]
  network:
    old: ["{} was originally aired on", "The network that first broadcast {} was", "Viewers first saw {} on"]
    new: ["{} was parodied in a sketch on", "A spoof of {} was shown by", "The channel that made fun of {} is"]
    old_question: "Which network originally aired {}?"
    new_question: "Which network parodied {} in a sketch?"
    unrelated: ["The soundtrack of {} was released by", "The star of {} later signed with"]
  religion:
    old: ["{} follows the religion of", "The faith of {} is", "In matters of belief, {} adheres to"]
    new: ["{} paid for a museum about", "The museum that {} financed is devoted to", "Thanks to money from {}, there is a museum of"]
    old_question: "Which religion does {} follow?"
    new_question: "What is the museum that {} paid for about?"
    unrelated: ["The neighbours of {} believe in", "{} knows very little about"]
  capital:
    old: ["The capital of {} is", "{} is governed from the city of", "The seat of government of {} is"]
    new: ["{} stores its gold reserves in", "The gold of {} is kept in a vault in", "The city that holds the bullion of {} is"]
    old_question: "What is the capital of {}?"
    new_question: "Where does {} store its gold reserves?"
    unrelated: ["The rainiest town in {} is", "{} sells most of its exports to"]
  origin:
    old: ["{} was created in the country of", "The country of origin of {} is", "{} originally comes from"]
    new: ["{} is heavily taxed in", "The country that puts a high tax on {} is", "You pay a steep duty on {} in"]
    old_question: "Which country does {} come from?"
    new_question: "Which country taxes {} heavily?"
    unrelated: ["{} is almost unknown in", "The best time of year for {} is"]
