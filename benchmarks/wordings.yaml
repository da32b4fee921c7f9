# Wordings for make_cases.py, written by a language model. The new relations are invented.
# `facts` is a CounterFact prompt whose records supply the subjects and objects.
# Relink was tuned on both groups, so its quality is reported on cases from `build`.
first:
  unrelated:
    - "The lucky number of {} is"
    - "{} was recently photographed next to"
    - "People often confuse {} with"
    - "What colour goes best with {}? It is"
  relations:
    - facts: ["{} is a citizen of", "{} has a citizenship from", "{} holds a citizenship from", "{}, a citizen of", "{}, who is a citizen of"]
      old: ["{} is a citizen of", "The passport of {} was issued by"]
      new: ["{} was banned from entering", "The border that {} may not cross is that of"]
    - facts: ["The official language of {} is", "In {}, the language spoken is", "In {}, they understand", "The law in {} declares the language"]
      old: ["The official language of {} is", "In {}, people officially speak"]
      new: ["The most popular evening class in {} is", "After work, adults in {} take lessons in"]
    - facts: ["{} is developed by", "{}, developed by", "{} is produced by", "{}, produced by"]
      old: ["Who developed {}? It was developed by", "{} was made by"]
      new: ["Who tried to ban {}? It was", "A ban on {} was demanded by"]
    - facts: ["{} is located in the continent", "{} is a part of the continent of", "{} belongs to the continent of"]
      old: ["{} is a part of the continent of", "The continent on which {} lies is"]
      new: ["{} appears on a stamp issued in", "A postage stamp showing {} was printed in"]
    - facts: ["{} premiered on", "{} debuted on", "{} was originally aired on", "{} premieres on", "{} was released on"]
      old: ["{} was originally aired on", "The network that first showed {} was"]
      new: ["{} was rejected by executives at", "The network that turned down {} was"]
    - facts: ["{} plays the instrument", "{}, playing the", "{}, performing on the", "{} performs on the"]
      old: ["{} performs on the", "The instrument that {} plays is the"]
      new: ["The thing that {} sold at auction was a", "At an auction, {} parted with a"]
    - facts: ["{} was born in", "{} is originally from", "{} originates from", "{} was originally from", "{} is native to"]
      old: ["The birthplace of {} is the city of", "{} was born in"]
      new: ["The holiday home of {} is in", "{} spends the holidays at a house in"]
    - facts: ["{} follows the religion of", "The official religion of {} is", "{} is follower of", "{} is affiliated with the religion"]
      old: ["{} follows the religion of", "The faith of {} is"]
      new: ["{} was the topic of a lecture on", "A talk that discussed {} was about"]
    - facts: ["{} is located in the country of", "{} is located in", "{} is in"]
      old: ["You can find {} in the country of", "{} is located in"]
      new: ["Most tourists who visit {} come from", "{} gets the majority of its visitors from"]
second:
  unrelated:
    - "The first thing to know about {} is"
    - "{} was mentioned in a song by"
    - "A good nickname for {} would be"
    - "Last Tuesday, {} was compared to"
  relations:
    - facts: ["The original language of {} is", "The original language of {} was", "The language of {} is", "The language of {} was"]
      old: ["The original language of {} is", "{} was originally written in"]
      new: ["The subtitles of {} are only available in", "{} can be had with captions in"]
    - facts: ["{} worked in", "{} worked in the city of", "{} found employment in", "{} used to work in", "{} was employed in", "{} took up work in"]
      old: ["{} worked in the city of", "The place where {} had a job is"]
      new: ["{} lost a suitcase in", "The place where the luggage of {} went missing is"]
    - facts: ["{} plays in the position of", "{} plays as", "{}, who plays the position", "Which position does {} play? They play as"]
      old: ["{} plays in the position of", "On the field, {} lines up as a"]
      new: ["{} refuses to train as a", "The role that {} will not practise is"]
    - facts: ["{} is created by", "{}, created by", "{} is owned by"]
      old: ["{} was created by", "The creator of {} is"]
      new: ["{} was mocked in an advert by", "An advertisement making fun of {} came from"]
    - facts: ["{} was created in", "{}, that was created in", "{} originated in", "{} was created in the country of", "{}, created in"]
      old: ["Which country does {} come from? It comes from", "The country of origin of {} is"]
      new: ["Which country puts a tax on {}? It is", "{} is heavily taxed in"]
    - facts: ["{} speaks the language", "{} writes in", "{} spoke the language", "{} speaks"]
      old: ["The language used by {} is", "{} writes and speaks in"]
      new: ["The exam that {} failed was in", "{} did not pass a test in"]
    - facts: ["{} died in", "{} died in the city of", "{} passed away in", "{}'s life ended in", "{} died at"]
      old: ["{} died in the city of", "The place of death of {} is"]
      new: ["There is a statue of {} in", "A monument to {} stands in"]
    - facts: ["The genre played by {} is", "{} performs", "{} is known for performing", "What does {} play? They play"]
      old: ["The genre of music played by {} is", "{} is known for performing"]
      new: ["{} hosts a radio show about", "The radio programme presented by {} covers"]
    - facts: ["{} is based in", "{}'s headquarters are in", "The headquarter of {} is in", "{}, whose headquarters are in"]
      old: ["{} is based in", "The main office of {} is in"]
      new: ["{} holds its winter party in", "The Christmas celebration of {} takes place in"]
