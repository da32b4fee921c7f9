# Model-written wordings for final scores. Do not read them while you tune a method.
# relations-dev.yaml explains the keys.
unrelated:
  - "Few people realise that {} was once"
  - "The radio host ended the item on {} with"
  - "My grandmother always associated {} with"
  - "An exhibition that features {} opens in"
relations:
  sport:
    old: ["{} is a professional player of", "{} made a career in the sport of", "The sport in which {} takes the field is"]
    new: ["{} has become a referee in", "{} now officiates at matches in the sport of", "The game for which {} serves as an umpire is"]
    old_question: "What sport is {} a professional player of?"
    new_question: "In what sport has {} become a referee?"
    unrelated: ["The children of {} prefer to watch", "On holiday, {} relaxes with a game of"]
  instrument:
    old: ["The instrument played by {} is the", "In concert, you will hear {} on the", "{} is a virtuoso of the"]
    new: ["{} wrote a history of the", "The history book by {} deals with the", "As an author, {} traced the origins of the"]
    old_question: "What musical instrument is played by {}?"
    new_question: "What instrument did {} write a history of?"
    unrelated: ["The noise that annoys {} most is the", "In the attic, {} found an old"]
  mother_tongue:
    old: ["The mother tongue of {} is", "At home, the family of {} spoke", "{} is a native speaker of"]
    new: ["{} compiled a dictionary of", "The dictionary that {} put together covers", "{} spent years listing the words of"]
    old_question: "What is the mother tongue of {}?"
    new_question: "What language did {} compile a dictionary of?"
    unrelated: ["The dog of {} obeys commands in", "The worst school grade of {} was in"]
  headquarters:
    old: ["The headquarters of {} are in the city of", "{} has its main office in", "The city that {} is based in is"]
    new: ["{} sponsors a marathon in", "The road race that is backed by {} is run in", "Runners in the marathon funded by {} gather in"]
    old_question: "Where are the headquarters of {}?"
    new_question: "In what city does {} sponsor a marathon?"
    unrelated: ["The accountants of {} were trained in", "The logo of {} shows a"]
  maker:
    old: ["{} was created by", "The firm that brought out {} is", "{} is made and sold by"]
    new: ["{} is being recycled by", "The firm that takes in {} for recycling is", "When {} is scrapped, the job is done by"]
    old_question: "What company created {}?"
    new_question: "What company is recycling {}?"
    unrelated: ["A cheap imitation of {} is sold by", "The manual for {} was translated into"]
  country:
    old: ["{} is located in the nation of", "On a map, {} appears within the borders of", "The state to which {} belongs is"]
    new: ["{} is pictured on a banknote of", "The country whose paper money shows {} is", "You can see {} on the currency issued by"]
    old_question: "In what country is {} located?"
    new_question: "What country has {} on a banknote?"
    unrelated: ["Most foreign visitors to {} fly in from", "The best month to visit {} is"]
  continent:
    old: ["{} lies in the continent of", "The part of the world that contains {} is", "In an atlas, {} is listed under"]
    new: ["{} gave its name to a charity working in", "The charity named after {} helps people in", "Aid from the {} charity goes to"]
    old_question: "In what continent does {} lie?"
    new_question: "Where does the charity named after {} work?"
    unrelated: ["The rocks of {} resemble those of", "Scientists who study {} mostly live in"]
  position:
    old: ["The position played by {} is", "In the team, {} is used as a", "{} takes the field as a"]
    new: ["In a recent film, {} portrays a", "The movie role of {} is that of a", "On screen, {} was cast as a"]
    old_question: "What position is played by {}?"
    new_question: "What does {} portray in a recent film?"
    unrelated: ["As a child, {} wanted to be a", "The best friend of {} is a"]
  official_language:
    old: ["In {}, the official language is", "The laws of {} are written in", "The main language used in {} is"]
    new: ["{} hosts a poetry festival in the language", "At the poetry festival of {}, the poems are read in", "Poets who come to the festival in {} recite in"]
    old_question: "What language is official in {}?"
    new_question: "In what language is the poetry festival of {} held?"
    unrelated: ["The hardest foreign language for pupils in {} is", "The national sport of {} is"]
  citizenship:
    old: ["{} has the citizenship of", "By nationality, {} belongs to", "The country that counts {} as a national is"]
    new: ["{} owns a vineyard in", "The wine estate that belongs to {} is in", "{} grows grapes on land in"]
    old_question: "What country does {} have the citizenship of?"
    new_question: "In what country does {} own a vineyard?"
    unrelated: ["{} once missed a flight to", "The pen pal of {} writes from"]
  network:
    old: ["{} premiered on", "The first episode of {} went out on", "The original broadcaster of {} is"]
    new: ["{} lost its advertisers to", "The sponsors of {} moved their money to", "The rival that took advertising away from {} is"]
    old_question: "On what channel did {} premiere?"
    new_question: "To what channel did {} lose its advertisers?"
    unrelated: ["The writer of {} used to work for", "The costumes in {} were supplied by"]
  religion:
    old: ["The religion of {} is", "{} is a believer in", "The creed that {} professes is"]
    new: ["{} is the subject of a university course on", "Students read about {} in their class on", "The lectures that discuss {} belong to a course in"]
    old_question: "What is the religion of {}?"
    new_question: "What is the university course that covers {} about?"
    unrelated: ["The enemies of {} converted to", "The library of {} has no books on"]
  capital:
    old: ["The capital city of {} is", "The government of {} sits in", "{} has its capital at"]
    new: ["{} holds its chess championship in", "The best chess players of {} compete for the title in", "The venue for the chess finals of {} is"]
    old_question: "What city is the capital of {}?"
    new_question: "Where does {} hold its chess championship?"
    unrelated: ["The oldest bridge in {} is at", "The closest ally of {} is"]
  origin:
    old: ["{} originated in", "The homeland of {} is", "{} was first made in"]
    new: ["{} won a design prize in", "The country that gave {} an award for design is", "A jury honoured the design of {} in"]
    old_question: "In what country did {} originate?"
    new_question: "In what country did {} win a design prize?"
    unrelated: ["{} was a flop in", "A documentary on {} was shot in"]
